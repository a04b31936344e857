# The SYCL back end is a library of its own, so that C++ and the runtime stay out of libkvstow.
find_path(KVSTOW_SYCL_INCLUDE sycl/queue.hpp HINTS ENV CMPLR_ROOT PATH_SUFFIXES include REQUIRED)
find_library(KVSTOW_SYCL_RUNTIME sycl HINTS ENV CMPLR_ROOT PATH_SUFFIXES lib REQUIRED)

add_library(kvstow_sycl_runtime INTERFACE)
target_include_directories(kvstow_sycl_runtime SYSTEM INTERFACE ${KVSTOW_SYCL_INCLUDE})
target_link_libraries(kvstow_sycl_runtime INTERFACE ${KVSTOW_SYCL_RUNTIME})
# The headers warn that a compiler without -fsycl makes no kernels.
target_compile_definitions(kvstow_sycl_runtime INTERFACE SYCL_DISABLE_FSYCL_SYCLHPP_WARNING)
target_compile_options(kvstow_sycl_runtime INTERFACE $<$<COMPILE_LANGUAGE:CXX>:-std=c++17>)

# The tests link these objects too, to reach a kernel that the CPU device is not offered.
add_library(kvstow_sycl_objects OBJECT sycl.cpp)
target_include_directories(kvstow_sycl_objects PUBLIC
  include ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(kvstow_sycl_objects PUBLIC kvstow_sycl_runtime)

# llvm-spirv reads only the bitcode of its own release, so the clang is the one named like it.
set(names 14 15 16 17 18 19 20 21)
list(TRANSFORM names PREPEND llvm-spirv-)
find_program(KVSTOW_LLVM_SPIRV NAMES ${names} llvm-spirv)
string(REGEX REPLACE "llvm-spirv([^/]*)$" "clang\\1" clang "${KVSTOW_LLVM_SPIRV}")
if(KVSTOW_KERNEL AND KVSTOW_LLVM_SPIRV AND EXISTS "${clang}")
  add_custom_command(OUTPUT image.c DEPENDS kernels.cl embed.cmake VERBATIM
    COMMAND ${CMAKE_COMMAND} -DCLANG=${clang} -DLLVM_SPIRV=${KVSTOW_LLVM_SPIRV} -DOUTPUT=image.c
      -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake)
  target_sources(kvstow_sycl_objects PRIVATE kernels.cpp image.c)
  target_compile_definitions(kvstow_sycl_objects PUBLIC KVS_SYCL_KERNEL)
elseif("$ENV{CI}" STREQUAL true)
  message(FATAL_ERROR "CI must build the SYCL kernels: install clang-14 and llvm-spirv-14")
else()
  message(STATUS "kvstow: building without the SYCL kernels; small pages will copy slowly")
endif()

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/kvstow-sycl.map)
add_library(kvstow_sycl SHARED $<TARGET_OBJECTS:kvstow_sycl_objects>)
target_include_directories(kvstow_sycl PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(kvstow_sycl PRIVATE kvstow_sycl_runtime)
# Threads that outlive a dlclose still destroy their queues as they exit.
target_link_options(kvstow_sycl PRIVATE -Wl,-z,nodelete -Wl,--version-script=${exports})
set_target_properties(kvstow_sycl PROPERTIES
  OUTPUT_NAME kvstow-sycl
  VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_DEPENDS ${exports}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
