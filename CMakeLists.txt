cmake_minimum_required(VERSION 3.22)
project(Runnel VERSION 0.1.0 LANGUAGES C CXX)

option(RUNNEL_TESTS "Build the tests and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(RUNNEL_WERROR "Treat warnings as errors" OFF)
set(RUNNEL_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(cmake/Options.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Layers.cmake)
include(cmake/Protos.cmake)

runnel_layer(base USES LINKS fmt::fmt Threads::Threads Eigen3::Eigen)
runnel_layer(simd USES base LINKS PkgConfig::HWY)
runnel_layer(graph USES base LINKS runnel_proto)
runnel_layer(formats USES base graph LINKS runnel_proto ${RUNNEL_TABLE_LIBRARIES})
runnel_layer(ops USES base simd graph formats LINKS runnel_proto fmt::fmt Eigen3::Eigen ${RUNNEL_OP_LIBRARIES})
runnel_layer(gradients USES base graph ops LINKS runnel_proto)
runnel_layer(compiler USES base simd graph ops gradients LINKS runnel_proto)
runnel_layer(runtime USES base simd graph formats ops compiler LINKS runnel_proto)
runnel_layer(api USES base graph formats ops gradients runtime LINKS runnel_proto)

# A layer that generates code says how in cmake/generate/.
file(GLOB generators CONFIGURE_DEPENDS cmake/generate/*.cmake)
foreach(generator ${generators})
  include(${generator})
endforeach()

include(cmake/Library.cmake)
if(RUNNEL_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
