# Random trials of the copy layer, which tests/gpu runs on a real GPU too.
add_library(kvstow_copy_trials STATIC rig.c routes.c trial.c)
target_link_libraries(kvstow_copy_trials PUBLIC kvstow_test_support)

kvstow_add_test(copy_holes SOURCES holes.c LABELS copy LIBRARIES kvstow_test_support)
kvstow_add_test(copy_bad_input SOURCES bad_input.c LABELS copy LIBRARIES kvstow_copy_trials)
kvstow_add_test(copy_shapes_on_host SOURCES shapes_on_host.c LABELS copy
  LIBRARIES kvstow_copy_trials)

foreach(name shapes_on_fake transfers)
  kvstow_add_test(copy_${name} SOURCES ${name}.c LABELS copy runtime LIBRARIES kvstow_copy_trials)
  target_compile_definitions(test_copy_${name} PRIVATE FAKE_PATH="$<TARGET_FILE:fake_cuda>")
  add_dependencies(test_copy_${name} fake_cuda)
endforeach()
