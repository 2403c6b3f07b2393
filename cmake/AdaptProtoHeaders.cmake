# Makes the generated headers in FOLDER take RUNNEL_API and the DataType enum from runnel/data_type.h, and
# survive a failed allocation.
file(GLOB headers ${FOLDER}/*.pb.h)
foreach(header ${headers})
  file(READ ${header} text)
  if(NOT text MATCHES "runnel/data_type.h")
    string(REGEX REPLACE "enum DataType : int {[^}]*};" "" text "${text}")
    # A oneof names its member before allocating it, and would free a stray pointer if that threw.
    string(REGEX REPLACE "( *set_has_[a-z0-9_]+\\(\\);\n)([^\n]* = CreateMaybeMessage<[^\n]*\n)" "\\2\\1" text "${text}")
    file(WRITE ${header} "#include \"runnel/data_type.h\"\n${text}")
  endif()
endforeach()
