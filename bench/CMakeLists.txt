add_executable(kernels_bench EXCLUDE_FROM_ALL kernels_bench.cc fma_peak.cc)
target_include_directories(kernels_bench PRIVATE . ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(kernels_bench PRIVATE runnel_base runnel_simd)

add_executable(eager_bench EXCLUDE_FROM_ALL eager_bench.c)
target_link_libraries(eager_bench PRIVATE runnel)

add_executable(graph_bench EXCLUDE_FROM_ALL graph_bench.c)
target_link_libraries(graph_bench PRIVATE runnel)

add_executable(timer EXCLUDE_FROM_ALL race/timer.c)
target_include_directories(timer PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(timer PRIVATE ${CMAKE_DL_LIBS})

add_executable(train_bench EXCLUDE_FROM_ALL train_bench.c)
target_include_directories(train_bench PRIVATE ${PROJECT_SOURCE_DIR}/examples)
target_link_libraries(train_bench PRIVATE runnel m)

add_executable(soak EXCLUDE_FROM_ALL soak.cc)
target_link_libraries(soak PRIVATE runnel Threads::Threads)
