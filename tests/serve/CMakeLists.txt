if(NOT KVSTOW_PROGRAM)
  return()
endif()

kvstow_add_test(serve_system SOURCES system.c LIBRARIES kvstow_os_program)
if(WIN32)
  add_executable(close_console close_console.c)
  return()
endif()
# The test starts itself, which under qemu takes another qemu. That is then the child's program.
if(CMAKE_CROSSCOMPILING_EMULATOR)
  set(launcher ${CMAKE_CURRENT_BINARY_DIR}/launch_system)
  list(JOIN CMAKE_CROSSCOMPILING_EMULATOR "' '" emulator)
  file(GENERATE OUTPUT ${launcher}
    CONTENT "#!/bin/sh\nexec '${emulator}' '$<TARGET_FILE:test_serve_system>' \"$@\"\n"
    FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
  target_compile_definitions(test_serve_system PRIVATE LAUNCHER="${launcher}")
endif()

kvstow_add_test(serve_codec SOURCES codec.c LIBRARIES kvstow_serve)
target_compile_definitions(test_serve_codec PRIVATE
  SLOT_FILES="${CMAKE_CURRENT_SOURCE_DIR}/slot_files")
kvstow_add_test(serve_flags SOURCES flags.c LIBRARIES kvstow_serve)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  kvstow_add_test(serve_scratch SOURCES scratch.c LIBRARIES kvstow_serve)
endif()
kvstow_add_test(serve_json SOURCES json.c LIBRARIES kvstow_serve)
kvstow_add_test(serve_journal SOURCES journal.c LIBRARIES kvstow_serve)
kvstow_add_test(serve_sharing SOURCES sharing.c LIBRARIES kvstow_serve)
kvstow_add_test(serve_usage SOURCES usage.c LIBRARIES kvstow_serve)
kvstow_add_fuzzer(slot_file SOURCES ../fuzz/slot_file.c SEEDS slot_files LIBRARIES kvstow_serve)
