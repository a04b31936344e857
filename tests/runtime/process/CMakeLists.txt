add_executable(runtime_engine engine.c ../rig/load.c)
target_include_directories(runtime_engine PRIVATE
  ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
# Only for its threads: the kvstow under test is the plug-in's.
target_link_libraries(runtime_engine PRIVATE kvstow_static kvstow_dependencies)

foreach(library kvstow kvstow_static)
  add_library(plugin_${library} SHARED plugin.c)
  target_include_directories(plugin_${library} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(plugin_${library} PRIVATE ${library} kvstow_dependencies)
  add_dependencies(runtime_engine plugin_${library})
endforeach()
add_dependencies(runtime_engine fake_cuda fake_hip7)

function(add_scenario name scenario library)
  foreach(fake cuda hip7)
    add_test(NAME runtime_${name}_${fake} COMMAND runtime_engine
      ${scenario} $<TARGET_FILE:fake_${fake}> $<TARGET_FILE:plugin_${library}>)
    # These processes leave things open on purpose, and end with threads still running.
    set_tests_properties(runtime_${name}_${fake} PROPERTIES LABELS runtime TIMEOUT 120
      ENVIRONMENT_MODIFICATION
      "ASAN_OPTIONS=string_append::detect_leaks=0;TSAN_OPTIONS=string_append::atexit_sleep_ms=0")
  endforeach()
endfunction()

foreach(scenario exit_after_close exit_without_close exit_while_workers_copy
    exit_with_a_stalled_device exit_from_a_worker unload_after_close unload_without_close)
  add_scenario(${scenario} ${scenario} kvstow)
endforeach()
add_scenario(unload_static_after_close unload_after_close kvstow_static)
if(NOT WIN32)
  add_scenario(fork_with_live_lanes fork_with_live_lanes kvstow)
endif()
