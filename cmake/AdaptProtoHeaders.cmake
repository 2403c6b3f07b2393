# Makes the generated headers in FOLDER take RUNNEL_API and the DataType enum from runnel/data_type.h.
file(GLOB headers ${FOLDER}/*.pb.h)
foreach(header ${headers})
  file(READ ${header} text)
  if(NOT text MATCHES "runnel/data_type.h")
    string(REGEX REPLACE "enum DataType : int {[^}]*};" "" text "${text}")
    file(WRITE ${header} "#include \"runnel/data_type.h\"\n${text}")
  endif()
endforeach()
