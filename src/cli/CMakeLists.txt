# The runnel command. It sees only the library's public headers. The build folder is laid out as the installation is.
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(runnel_cli ${sources})
set(links ${PROJECT_BINARY_DIR}/layers/cli)
file(MAKE_DIRECTORY ${links})
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${links}/cli SYMBOLIC)
target_include_directories(runnel_cli PRIVATE ${links})
target_link_libraries(runnel_cli PRIVATE runnel ${RUNNEL_PROGRAM_PROTOBUF} PkgConfig::UTF8PROC fmt::fmt ZLIB::ZLIB
                                         ${RUNNEL_ISAL_LIBRARY} CLI11::CLI11 nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
target_compile_definitions(runnel_cli PRIVATE RUNNEL_VERSION="${PROJECT_VERSION}")
target_link_options(runnel_cli PRIVATE LINKER:--gc-sections)
set_target_properties(runnel_cli PROPERTIES OUTPUT_NAME runnel RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin
                                            INSTALL_RPATH "$ORIGIN/../lib")
# Parsing arguments takes no time to speak of, and optimising it takes long.
set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS -O0)

# `runnel bench` times a library in this program, which brings along none that could clash with the library's own.
add_executable(runnel_bench_worker worker/main.cc)
target_include_directories(runnel_bench_worker PRIVATE ${links} ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(runnel_bench_worker PRIVATE ${CMAKE_DL_LIBS})
target_link_options(runnel_bench_worker PRIVATE -static-libstdc++ -static-libgcc LINKER:--gc-sections)
set_target_properties(runnel_bench_worker PROPERTIES OUTPUT_NAME runnel-bench-worker
                                                     RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec)
add_dependencies(runnel_cli runnel_bench_worker)

install(TARGETS runnel_cli RUNTIME DESTINATION bin)
install(TARGETS runnel_bench_worker RUNTIME DESTINATION libexec)
install(FILES completion/runnel.bash DESTINATION share/bash-completion/completions RENAME runnel)
install(FILES completion/runnel.zsh DESTINATION share/zsh/site-functions RENAME _runnel)

if(RUNNEL_TESTS)
  # The compilers' flags are for the programs that `runnel inspect --code` prints.
  separate_arguments(flags UNIX_COMMAND "${CMAKE_EXE_LINKER_FLAGS}")
  list(APPEND flags -I${PROJECT_SOURCE_DIR}/include -isystem ${RUNNEL_GENERATED}/include -isystem ${EIGEN3_INCLUDE_DIR}
       -L${PROJECT_BINARY_DIR}/lib -Wl,-rpath,${PROJECT_BINARY_DIR}/lib)
  pkg_check_modules(PROGRAM_PROTOBUF REQUIRED protobuf)
  set(includes ${PROGRAM_PROTOBUF_INCLUDE_DIRS} ${CMAKE_CXX_STANDARD_INCLUDE_DIRECTORIES})
  list(TRANSFORM includes PREPEND -isystem)
  if(RUNNEL_SANITIZE)
    list(APPEND flags -fsanitize=${RUNNEL_SANITIZE} -fsanitize-link-c++-runtime -lstdc++)
  endif()
  add_test(NAME cli WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} COMMAND_EXPAND_LISTS
           COMMAND Python3::Interpreter -B tests/cli/cli_test.py $<TARGET_FILE:runnel_cli> ${CMAKE_C_COMPILER}
                   ${CMAKE_CXX_COMPILER} ${flags} -- ${includes} ${PROGRAM_PROTOBUF_LDFLAGS})
endif()
