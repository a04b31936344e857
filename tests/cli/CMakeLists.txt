# The tests here are pytest files. These are the libraries that they put under the program.
if(NOT KVSTOW_PROGRAM)
  return()
endif()

add_library(faulty_resume MODULE faulty_resume.c)
target_include_directories(faulty_resume PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(faulty_resume PRIVATE ${CMAKE_DL_LIBS})

add_library(fake_cublas MODULE fake_cublas.c)
set_target_properties(fake_cublas PROPERTIES OUTPUT_NAME cublas SUFFIX .so.13)
