cmake_minimum_required(VERSION 3.22)
project(ptxstep VERSION 0.1.0 LANGUAGES NONE
  DESCRIPTION "Capture, replay and diff CUDA kernel launches")
include(cmake/Compiler.cmake)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
# Most of a file's compile time goes on the headers that all files share.
set(CMAKE_UNITY_BUILD ON CACHE BOOL "Compile several sources as one")
set(CMAKE_UNITY_BUILD_BATCH_SIZE 40 CACHE STRING "How many sources are compiled as one")

option(PTXSTEP_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(PTXSTEP_WERROR "Treat warnings as errors" OFF)
option(PTXSTEP_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

# Each folder includes only from those before it.
add_subdirectory(base)
add_subdirectory(ptx)
add_subdirectory(harness)
add_subdirectory(capture)
add_subdirectory(replay)
add_subdirectory(api)
add_subdirectory(cli)
add_subdirectory(examples)
add_subdirectory(bench)

if(PROJECT_IS_TOP_LEVEL)
  include(cmake/Install.cmake)
endif()

if(PTXSTEP_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
