# A program that knows nothing of Runnel until it opens the shared library.
add_executable(host_test EXCLUDE_FROM_ALL opening.cc)
target_include_directories(host_test PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(host_test PRIVATE RUNNEL_LIBRARY="$<TARGET_FILE:runnel>")
target_compile_options(host_test PRIVATE -O0 -fno-sanitize=all)
target_link_libraries(host_test PRIVATE GTest::gtest_main ${CMAKE_DL_LIBS})
add_dependencies(host_test runnel)
add_dependencies(tests host_test)
add_test(NAME host COMMAND host_test --gtest_brief=1 WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

add_library(other_protobuf MODULE EXCLUDE_FROM_ALL other_protobuf.c)
add_dependencies(host_test other_protobuf)
get_property(shared GLOBAL PROPERTY RUNNEL_SHARED_LIBRARIES)
list(JOIN shared " " shared)
target_compile_definitions(host_test PRIVATE OTHER_PROTOBUF="$<TARGET_FILE:other_protobuf>" RUNNEL_SHARES="${shared}")

# A program that is linked as those of the C++ API's users are.
add_executable(messages_test EXCLUDE_FROM_ALL messages.cc)
target_compile_options(messages_test PRIVATE -O0)
target_link_libraries(messages_test PRIVATE Runnel::cc GTest::gtest_main)
add_dependencies(tests messages_test)
add_test(NAME messages COMMAND messages_test --gtest_brief=1)
