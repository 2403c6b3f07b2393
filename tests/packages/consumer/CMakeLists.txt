# A user's project, which gets Runnel from the git repository RUNNEL_URL or else from an installation.
cmake_minimum_required(VERSION 3.22)
project(Consumer LANGUAGES C)

if(RUNNEL_URL)
  include(FetchContent)
  FetchContent_Declare(runnel GIT_REPOSITORY ${RUNNEL_URL} GIT_TAG ${RUNNEL_TAG})
  FetchContent_MakeAvailable(runnel)
else()
  find_package(Runnel 0.1 REQUIRED)
endif()

add_executable(classify classify.c)
target_link_libraries(classify PRIVATE Runnel::runnel)
