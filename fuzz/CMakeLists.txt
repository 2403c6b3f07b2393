# fuzz_test replays the seeds and past findings in every build. runnel_fuzz needs the library instrumented for libFuzzer.
file(GLOB targets CONFIGURE_DEPENDS *.cc)
list(FILTER targets EXCLUDE REGEX "/(main|replay_test).cc$")
add_library(runnel_fuzz_targets OBJECT EXCLUDE_FROM_ALL ${targets})
target_include_directories(runnel_fuzz_targets PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(runnel_fuzz_targets PUBLIC RUNNEL_FUZZ_FOLDER="fuzz")
target_compile_options(runnel_fuzz_targets PUBLIC -O0)
target_link_libraries(runnel_fuzz_targets PUBLIC runnel_proto)

set(npy npy.cc elements.cc failure.cc text.cc)
list(TRANSFORM npy PREPEND ${PROJECT_SOURCE_DIR}/src/cli/)
add_library(runnel_npy STATIC EXCLUDE_FROM_ALL ${npy})
target_include_directories(runnel_npy PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
target_include_directories(runnel_npy SYSTEM PRIVATE ${RUNNEL_GENERATED}/include)
target_link_libraries(runnel_npy PRIVATE PkgConfig::UTF8PROC fmt::fmt ${RUNNEL_ABSEIL_STATUS})
target_link_libraries(runnel_fuzz_targets PUBLIC runnel_npy)

add_executable(fuzz_test EXCLUDE_FROM_ALL replay_test.cc)
target_link_libraries(fuzz_test PRIVATE runnel_fuzz_targets ${RUNNEL_LAYERS} GTest::gtest_main)
add_dependencies(tests fuzz_test)
add_test(NAME fuzz COMMAND fuzz_test --gtest_brief=1 WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

if(RUNNEL_SANITIZE MATCHES fuzzer-no-link)
  # Coverage of the targets' own code would only distract.
  add_executable(runnel_fuzz EXCLUDE_FROM_ALL main.cc)
  target_compile_options(runnel_fuzz_targets PRIVATE -fno-sanitize=fuzzer-no-link)
  target_compile_options(runnel_fuzz PRIVATE -fno-sanitize=fuzzer-no-link)
  target_link_libraries(runnel_fuzz PRIVATE runnel_fuzz_targets ${RUNNEL_LAYERS} -fsanitize=fuzzer)
endif()
