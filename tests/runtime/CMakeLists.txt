add_subdirectory(fake)
add_subdirectory(process)
if(NOT WIN32)
  add_subdirectory(vendor)
endif()

add_library(runtime_rig STATIC rig/chat.c rig/door.c rig/load.c rig/rig.c rig/worker.c)
target_link_libraries(runtime_rig PUBLIC kvstow_test_support)

# A process binds to one HIP library for good, so each program runs once for each fake.
function(add_runtime_test topic)
  add_executable(test_runtime_${topic} ${topic}.c)
  target_link_libraries(test_runtime_${topic} PRIVATE runtime_rig)
  foreach(fake ${ARGN})
    add_dependencies(test_runtime_${topic} fake_${fake})
    add_test(NAME runtime_${topic}_${fake}
      COMMAND test_runtime_${topic} $<TARGET_FILE:fake_${fake}>)
    set_tests_properties(runtime_${topic}_${fake} PROPERTIES LABELS runtime TIMEOUT 600)
  endforeach()
endfunction()

foreach(topic errors every_call lanes layer_split ledger ordering placements staging)
  add_runtime_test(${topic} cuda hip6 hip7)
endforeach()
add_runtime_test(old_hip hip5)
