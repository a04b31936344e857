# Programs that show the API. The tests run them.
if(NOT WIN32)
  add_subdirectory(opencl)
endif()

add_executable(example_minimal minimal.c)
target_link_libraries(example_minimal PRIVATE kvstow)
add_test(NAME example_minimal COMMAND example_minimal)
