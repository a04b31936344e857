# Programs that show the API. The tests run them.
if(NOT WIN32)
  add_subdirectory(opencl)
endif()
