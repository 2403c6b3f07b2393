find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(Python3 REQUIRED COMPONENTS Interpreter)
# Only protobuf's own package knows that its newer releases need Abseil. Debian's has none, and one that is merely beside
# a program in PATH is not meant.
find_package(Protobuf CONFIG QUIET NO_SYSTEM_ENVIRONMENT_PATH)
if(NOT Protobuf_FOUND)
  find_package(Protobuf MODULE REQUIRED)
endif()
# The headers of those releases need the real Abseil, which then takes the place of Runnel's stand-ins for it.
if(Protobuf_VERSION VERSION_LESS 4)
  set(RUNNEL_ABSEIL_FLAG "-I\${includedir}/runnel/abseil")
else()
  set(RUNNEL_ABSEIL_STATUS absl::status absl::statusor)
endif()
find_package(Eigen3 REQUIRED NO_MODULE)
# Eigen 5 no longer sets this variable.
get_target_property(EIGEN3_INCLUDE_DIR Eigen3::Eigen INTERFACE_INCLUDE_DIRECTORIES)
list(GET EIGEN3_INCLUDE_DIR 0 EIGEN3_INCLUDE_DIR)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(GIF REQUIRED)
find_package(ZLIB REQUIRED)
find_library(RUNNEL_ISAL_LIBRARY isal REQUIRED)
pkg_check_modules(HWY REQUIRED IMPORTED_TARGET libhwy)
pkg_check_modules(RE2 REQUIRED IMPORTED_TARGET re2)
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)

# Some .pc files name a C++ standard of their own.
set_property(TARGET PkgConfig::RE2 PROPERTY INTERFACE_COMPILE_OPTIONS "")

include(cmake/PrivateLibraries.cmake)
# What Runnel's own programs link for messages.
set(RUNNEL_PROGRAM_PROTOBUF protobuf::libprotobuf)
if(RUNNEL_MANYLINUX)
  include(cmake/Manylinux.cmake)
else()
  find_package(fmt REQUIRED)
endif()
set(RUNNEL_TABLE_LIBRARIES ${RUNNEL_LEVELDB_LIBRARY} ${RUNNEL_SNAPPY_LIBRARY})
set(RUNNEL_OP_LIBRARIES ${RUNNEL_RE2} PkgConfig::UTF8PROC ${RUNNEL_FARMHASH_LIBRARY} JPEG::JPEG PNG::PNG GIF::GIF ZLIB::ZLIB)
