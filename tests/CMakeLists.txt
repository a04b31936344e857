pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
include_directories(BEFORE SYSTEM include)

# kvstow_add_test(NAME SOURCES ... [LABELS ...] [LIBRARIES ...]) adds a cmocka program. It links the
# static library, so that it can swap the system table. It reports a skip by exiting with 77. In CI
# a skip is a failure, unless the test has the label gpu.
function(kvstow_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "SOURCES;LABELS;LIBRARIES")
  add_executable(test_${name} ${test_SOURCES})
  target_include_directories(test_${name} PRIVATE
    ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(test_${name} PRIVATE
    ${test_LIBRARIES} kvstow_static kvstow_dependencies PkgConfig::CMOCKA)
  add_test(NAME ${name} COMMAND test_${name})
  set_tests_properties(${name} PROPERTIES LABELS "${test_LABELS}" TIMEOUT 600)
  if("$ENV{CI}" STREQUAL true AND NOT gpu IN_LIST test_LABELS)
    set_tests_properties(${name} PROPERTIES FAIL_REGULAR_EXPRESSION "\\[  SKIPPED \\]")
  else()
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
  endif()
endfunction()

# kvstow_add_fuzzer(NAME SOURCES ... [SEEDS FILE_OR_FOLDER ...] [LIBRARIES ...]) adds fuzz_NAME. With
# KVSTOW_FUZZ it is a libFuzzer program, and the test of that name fuzzes. In other builds the test
# replays the seeds.
function(kvstow_add_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 fuzzer "" "" "SOURCES;SEEDS;LIBRARIES")
  set(target fuzz_${name})
  add_executable(${target} ${fuzzer_SOURCES})
  target_include_directories(${target} PRIVATE
    ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${target} PRIVATE ${fuzzer_LIBRARIES} kvstow_static kvstow_dependencies)
  set(seeds)
  foreach(seed ${fuzzer_SEEDS})
    cmake_path(ABSOLUTE_PATH seed NORMALIZE)
    if(IS_DIRECTORY ${seed})
      file(GLOB_RECURSE seed CONFIGURE_DEPENDS ${seed}/*)
    endif()
    list(APPEND seeds ${seed})
  endforeach()

  if(KVSTOW_FUZZ)
    set(corpus ${PROJECT_BINARY_DIR}/corpus/${name})
    file(MAKE_DIRECTORY ${corpus})
    list(JOIN seeds , seeds)
    target_link_options(${target} PRIVATE -fsanitize=fuzzer)
    add_dependencies(fuzzers ${target})
    add_test(NAME ${target} COMMAND ${target} -max_total_time=${KVSTOW_FUZZ_SECONDS} -timeout=30
      -artifact_prefix=${PROJECT_BINARY_DIR}/${name}- -seed_inputs=${seeds} ${corpus})
    set_tests_properties(${target} PROPERTIES LABELS fuzz TIMEOUT 0)
  else()
    target_sources(${target} PRIVATE ${PROJECT_SOURCE_DIR}/tests/fuzz/replay.c)
    if(seeds)
      add_test(NAME ${target} COMMAND ${target} ${seeds})
    endif()
  endif()
endfunction()
add_custom_target(fuzzers)

add_subdirectory(cli)
add_subdirectory(conformance)
add_subdirectory(copy)
add_subdirectory(disk)
add_subdirectory(files)
add_subdirectory(fuzz)
add_subdirectory(gpu)
add_subdirectory(platform)
add_subdirectory(remote)
add_subdirectory(runtime)
add_subdirectory(s3)
add_subdirectory(serve)
add_subdirectory(soak)
add_subdirectory(store)
add_subdirectory(support)
