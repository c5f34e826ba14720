# Most of a file's compile time goes on the templates that all files share. So a first build
# compiles sources in batches, and `make dev` compiles each alone, after a precompiled header.
set(CMAKE_UNITY_BUILD ON CACHE BOOL "Compile several sources as one")
set(CMAKE_UNITY_BUILD_BATCH_SIZE 64 CACHE STRING "How many sources are compiled as one")
if(CMAKE_UNITY_BUILD)
  list(PREPEND CMAKE_CXX_COMPILER_LAUNCHER bash ${CMAKE_CURRENT_LIST_DIR}/../scripts/compile-batch.sh)
endif()
