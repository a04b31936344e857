pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# kvstow_add_test(NAME SOURCES ... [LABELS ...] [LIBRARIES ...]) adds a cmocka program. It links the
# static library, so that it can swap the system table. It reports a skip by exiting with 77.
function(kvstow_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "SOURCES;LABELS;LIBRARIES")
  add_executable(test_${name} ${test_SOURCES})
  target_include_directories(test_${name} PRIVATE
    ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(test_${name} PRIVATE
    ${test_LIBRARIES} kvstow_static kvstow_dependencies PkgConfig::CMOCKA)
  add_test(NAME ${name} COMMAND test_${name})
  set_tests_properties(${name} PROPERTIES LABELS "${test_LABELS}" SKIP_RETURN_CODE 77 TIMEOUT 600)
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite ${suites})
  cmake_path(GET suite PARENT_PATH suite)
  add_subdirectory(${suite})
endforeach()
