# One suite for every back end. Each on_*.c names a subject for it.
add_library(kvstow_conformance STATIC
  codec.c compression.c copier.c device.c device_engine.c store.c suite.c table.c)
target_link_libraries(kvstow_conformance PUBLIC kvstow_test_support)

set(fakes cuda hip7)
if(NOT KVSTOW_SANITIZE)
  list(APPEND fakes hip6)
endif()
foreach(fake ${fakes})
  set(name conformance_fake_${fake})
  kvstow_add_test(${name} SOURCES on_fake.c LABELS conformance runtime LIBRARIES kvstow_conformance)
  target_compile_definitions(test_${name} PRIVATE FAKE_PATH="$<TARGET_FILE:fake_${fake}>")
  add_dependencies(test_${name} fake_${fake})
endforeach()

kvstow_add_test(conformance_gpu SOURCES on_gpu.c LABELS conformance gpu LIBRARIES kvstow_conformance)

if(TARGET kvstow_opencl_backend)
  kvstow_add_test(conformance_opencl SOURCES on_opencl.c LABELS conformance
    LIBRARIES kvstow_conformance kvstow_opencl_backend)
  # Two PoCL devices, so that a placement spans several.
  set_property(TEST conformance_opencl PROPERTY ENVIRONMENT
    "POCL_DEVICES=pthread pthread" POCL_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/pocl)
elseif("$ENV{CI}" STREQUAL true AND NOT CMAKE_CROSSCOMPILING)
  message(FATAL_ERROR "CI must run the OpenCL tests: install ocl-icd-opencl-dev")
endif()

if(TARGET kvstow_sycl)
  kvstow_add_test(conformance_sycl SOURCES on_sycl.cpp LABELS conformance sycl
    LIBRARIES kvstow_conformance kvstow_sycl_objects)
endif()
