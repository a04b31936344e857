if(NOT KVSTOW_DISK)
  return()
endif()

add_library(kvstow_disk_support STATIC file_hooks.c folders.c power_model.c stores.c)
target_link_libraries(kvstow_disk_support PUBLIC kvstow_test_support)

foreach(name compressed damage encrypted faults full golden golden_tiled groups power processes purge restart
    space tier upkeep)
  kvstow_add_test(disk_${name} SOURCES ${name}.c LABELS disk LIBRARIES kvstow_disk_support)
endforeach()
target_compile_definitions(test_disk_golden PRIVATE GOLDEN_DIR="${CMAKE_CURRENT_SOURCE_DIR}/golden")
target_compile_definitions(test_disk_golden_tiled PRIVATE
  GOLDEN_DIR="${CMAKE_CURRENT_SOURCE_DIR}/golden_tiled")
target_link_libraries(test_disk_compressed PRIVATE kvstow_remote_support)
target_link_libraries(test_disk_encrypted PRIVATE kvstow_remote_support)
target_link_libraries(test_disk_golden PRIVATE kvstow_remote_support)
add_test(NAME disk_compressed_and_encrypted COMMAND test_disk_compressed)
set_tests_properties(disk_compressed_and_encrypted PROPERTIES
  LABELS disk TIMEOUT 600 ENVIRONMENT KVSTOW_TEST_ENCRYPT=1)
# It stores 100,000 objects, and is the longest test by far.
set_tests_properties(disk_tier PROPERTIES COST 100 TIMEOUT 1200)
if(WIN32)
  set_tests_properties(disk_full disk_power disk_processes PROPERTIES COST 100 TIMEOUT 1200)
endif()

if(NOT WIN32)
  add_executable(bench_disk_scale scale.c)
  target_link_libraries(bench_disk_scale PRIVATE kvstow_disk_support)
endif()
