# The folders mirror src/. Each that holds a *_test.cc becomes one program, FOLDER_test, of all the .cc files below it.
# The programs link the library's objects, so that they can also reach the kernels and the op records.
find_package(GTest REQUIRED)

file(GLOB support CONFIGURE_DEPENDS support/*.cc)
add_library(runnel_testing OBJECT ${support})
target_include_directories(runnel_testing PUBLIC . ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(runnel_testing PUBLIC runnel_proto GTest::gtest_main)
# Tests spend their time in the library, and compile several times sooner like this.
target_compile_options(runnel_testing PUBLIC -O0)
runnel_precompile(runnel_testing <gmock/gmock.h> <runnel/graph.h> <support/testing.h>)

add_custom_target(tests)
file(GLOB_RECURSE test_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cc)
list(TRANSFORM test_files REPLACE "/.*" "")
list(REMOVE_DUPLICATES test_files)
if(RUNNEL_SANITIZE MATCHES thread)
  list(REMOVE_ITEM test_files faults) # It replaces operator new, which ThreadSanitizer does not allow.
endif()
foreach(folder ${test_files})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cc)
  add_executable(${folder}_test EXCLUDE_FROM_ALL ${sources})
  target_link_libraries(${folder}_test PRIVATE runnel_testing ${RUNNEL_LAYERS})
  # The shared precompiled header was made with this flag.
  target_compile_options(${folder}_test PRIVATE -fPIC)
  target_precompile_headers(${folder}_test REUSE_FROM runnel_testing)
  add_dependencies(tests ${folder}_test)
  add_test(NAME ${folder} COMMAND ${folder}_test --gtest_brief=1 WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endforeach()
set_target_properties(runnel_testing PROPERTIES EXCLUDE_FROM_ALL ON)

add_executable(op_table EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/tools/op_table.cc)
target_include_directories(op_table PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(op_table PRIVATE ${RUNNEL_LAYERS})

add_subdirectory(host)
add_subdirectory(../fuzz fuzz)
if(TARGET faults_test)
  target_link_options(faults_test PRIVATE LINKER:--wrap=malloc,--wrap=write,--wrap=fsync,--wrap=rename,--wrap=link)
  target_link_libraries(faults_test PRIVATE runnel_fuzz_targets)
  target_include_directories(faults_test PRIVATE ${PROJECT_SOURCE_DIR}/fuzz)
endif()

# Its script builds this against an installed library. The target gives the linter its flags.
add_executable(cppflow_client EXCLUDE_FROM_ALL clients/cppflow/client.c)
target_include_directories(cppflow_client PRIVATE ${PROJECT_SOURCE_DIR}/examples)
target_link_libraries(cppflow_client PRIVATE runnel)
