# Embeds the tables of op signatures in the graph layer.
set(embedded ${RUNNEL_GENERATED}/graph/op_signatures.inc)
file(MAKE_DIRECTORY ${RUNNEL_GENERATED}/graph)
add_custom_command(
  OUTPUT ${embedded}
  COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_LIST_DIR}/embed_signatures.py ${embedded}
  DEPENDS ${CMAKE_CURRENT_LIST_DIR}/embed_signatures.py ${CMAKE_CURRENT_LIST_DIR}/signatures.py
          ${PROJECT_SOURCE_DIR}/src/graph/op_signatures.txt ${PROJECT_SOURCE_DIR}/src/graph/text_op_signatures.txt
  COMMENT "Embedding the op signatures")
target_sources(runnel_graph PRIVATE ${embedded})
set_source_files_properties(src/graph/op_registry.cc PROPERTIES INCLUDE_DIRECTORIES ${RUNNEL_GENERATED}/graph)
