# libtensorflow.so.2, and how it is installed.
add_library(runnel SHARED)
target_link_libraries(runnel PRIVATE ${RUNNEL_LAYERS})
target_include_directories(runnel INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                            $<BUILD_INTERFACE:${RUNNEL_GENERATED}/include>)
set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
set_target_properties(runnel PROPERTIES OUTPUT_NAME tensorflow SOVERSION 2 LINK_DEPENDS ${exports}
                                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
target_link_options(runnel PRIVATE LINKER:--version-script=${exports},--gc-sections,--as-needed,-Bsymbolic)

install(TARGETS runnel LIBRARY DESTINATION lib)
install(DIRECTORY include/ ${RUNNEL_GENERATED}/include/ DESTINATION include FILES_MATCHING PATTERN "*.h")
foreach(module tensorflow runnel)
  configure_file(cmake/${module}.pc.in ${module}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${module}.pc DESTINATION lib/pkgconfig)
endforeach()
