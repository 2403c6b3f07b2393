# Most files spend half their compile time on the same few headers. ccache cannot cache what uses a precompiled header,
# so a build has one or the other.
if(CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_DISABLE_PRECOMPILE_HEADERS ON)
endif()

function(runnel_precompile target)
  set(standard algorithm cmath functional map memory mutex numeric optional string unordered_map vector)
  list(TRANSFORM standard REPLACE ".+" "<\\0>")
  target_precompile_headers(${target} PRIVATE ${standard} ${ARGN})
endfunction()
