# Writes the ops:: classes and the C++ headers at TensorFlow's paths. They are all inline, so the library has no code
# for them.
file(GLOB scripts ${CMAKE_CURRENT_LIST_DIR}/*.py)
file(GLOB tables ${PROJECT_SOURCE_DIR}/src/api/cc/*.txt)
set(stamp ${RUNNEL_GENERATED}/wrappers.stamp)
add_custom_command(
  OUTPUT ${stamp}
  COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_LIST_DIR}/write_wrappers.py ${RUNNEL_GENERATED}/include
  COMMAND ${CMAKE_COMMAND} -E touch ${stamp}
  DEPENDS ${scripts} ${tables} ${PROJECT_SOURCE_DIR}/src/graph/op_signatures.txt
  COMMENT "Generating the C++ op wrappers")
target_sources(runnel_api PRIVATE ${stamp})
