# A back end of an engine's own. tests/conformance runs it.
find_package(OpenCL QUIET)
if(OpenCL_FOUND)
  add_library(kvstow_opencl_backend STATIC opencl_backend.c)
  target_include_directories(kvstow_opencl_backend PUBLIC . ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(kvstow_opencl_backend PUBLIC OpenCL::OpenCL)
endif()
