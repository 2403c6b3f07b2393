# runnel_layer(NAME USES layer... LINKS library...) compiles src/NAME/ as runnel_NAME. A layer can include only the
# headers of the layers that it uses: each is reached through a link in a folder of its own.
set(RUNNEL_GENERATED ${PROJECT_BINARY_DIR}/generated)
set(RUNNEL_LAYERS "")

function(runnel_layer name)
  cmake_parse_arguments(arg "" "" "USES;LINKS" ${ARGN})
  set(links ${PROJECT_BINARY_DIR}/layers)
  file(MAKE_DIRECTORY ${links}/${name})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/src/${name} ${links}/${name}/${name} SYMBOLIC)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${name}/*.cc)
  if(NOT sources)
    set(sources ${links}/empty.cc)
    file(CONFIGURE OUTPUT ${sources} CONTENT "")
  endif()

  add_library(runnel_${name} OBJECT ${sources})
  set(visible ${name} ${arg_USES})
  list(TRANSFORM visible PREPEND ${links}/)
  target_include_directories(runnel_${name} PRIVATE ${visible} ${PROJECT_SOURCE_DIR}/include)
  target_include_directories(runnel_${name} SYSTEM PRIVATE ${RUNNEL_GENERATED}/include)
  target_link_libraries(runnel_${name} PUBLIC ${arg_LINKS})
  set(RUNNEL_LAYERS ${RUNNEL_LAYERS} runnel_${name} PARENT_SCOPE)
endfunction()
