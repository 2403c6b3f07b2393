# libtensorflow.so.2, and how it is installed.
add_library(runnel SHARED)
target_link_libraries(runnel PRIVATE ${RUNNEL_LAYERS} PUBLIC ${RUNNEL_ABSEIL_STATUS})
target_include_directories(runnel INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                            $<BUILD_INTERFACE:${RUNNEL_GENERATED}/include>)
set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
set_target_properties(runnel PROPERTIES OUTPUT_NAME tensorflow SOVERSION 2 LINK_DEPENDS ${exports}
                                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
# Protobuf's tables last as long as the process and point into the library, so dlclose must leave it mapped.
target_link_options(runnel PRIVATE LINKER:--version-script=${exports},--gc-sections,--as-needed,-Bsymbolic,-z,nodelete)
if(NOT RUNNEL_SANITIZE) # A sanitizer's runtime is in the program.
  target_link_options(runnel PRIVATE LINKER:--no-undefined)
endif()
set_property(SOURCE src/api/c/extensions.cc PROPERTY COMPILE_DEFINITIONS RUNNEL_VERSION="${PROJECT_VERSION}")

# Some clients also load these two of TensorFlow's libraries. Only Java's calls anything beyond the C API. That has
# TensorFlow's own symbols, so it stays out of the library that shares a process with TensorFlow.
add_library(runnel_framework SHARED src/java_abi/absent.cc src/java_abi/gradients.cc src/java_abi/support.cc)
target_include_directories(runnel_framework PRIVATE include)
# See src/java_abi/c_api.h.
target_link_options(runnel_framework PRIVATE LINKER:-z,lazy)
set_target_properties(runnel_framework PROPERTIES OUTPUT_NAME tensorflow_framework SOVERSION 2
                                                  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_dependencies(runnel runnel_framework)
foreach(link libtensorflow_cc.so libtensorflow_cc.so.2)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  file(CREATE_LINK libtensorflow.so.2 ${PROJECT_BINARY_DIR}/lib/${link} SYMBOLIC)
  install(FILES ${PROJECT_BINARY_DIR}/lib/${link} DESTINATION lib)
endforeach()

install(TARGETS runnel runnel_framework LIBRARY DESTINATION lib)
install(DIRECTORY include/ ${RUNNEL_GENERATED}/include/ DESTINATION include FILES_MATCHING PATTERN "*.h")
foreach(module tensorflow runnel)
  configure_file(cmake/${module}.pc.in ${module}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${module}.pc DESTINATION lib/pkgconfig)
endforeach()
