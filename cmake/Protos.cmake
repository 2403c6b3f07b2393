# Compiles proto/runnel/proto/*.proto as runnel_proto, with headers at runnel/proto/*.pb.h.
file(GLOB protos CONFIGURE_DEPENDS proto/runnel/proto/*.proto)
set(proto_out ${RUNNEL_GENERATED}/include)
file(MAKE_DIRECTORY ${proto_out})
set(proto_files "")
foreach(proto ${protos})
  get_filename_component(stem ${proto} NAME_WE)
  list(APPEND proto_files ${proto_out}/runnel/proto/${stem}.pb.h ${proto_out}/runnel/proto/${stem}.pb.cc)
endforeach()

add_custom_command(
  OUTPUT ${proto_files}
  COMMAND protobuf::protoc -I${PROJECT_SOURCE_DIR}/proto --cpp_out=dllexport_decl=RUNNEL_API:${proto_out} ${protos}
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${proto_out}/runnel/proto -P ${PROJECT_SOURCE_DIR}/cmake/AdaptProtoHeaders.cmake
  DEPENDS ${protos} ${PROJECT_SOURCE_DIR}/cmake/AdaptProtoHeaders.cmake
  COMMENT "Generating protocol buffer code")

add_library(runnel_proto OBJECT ${proto_files})
target_include_directories(runnel_proto SYSTEM PUBLIC ${proto_out})
target_include_directories(runnel_proto PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_compile_options(runnel_proto PRIVATE -w -Os)
target_link_libraries(runnel_proto PUBLIC protobuf::libprotobuf)
list(APPEND RUNNEL_LAYERS runnel_proto)
