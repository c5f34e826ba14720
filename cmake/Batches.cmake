# Half of a small file's compile time goes on templates that its neighbours use too. So neighbours
# are compiled together, in batches small enough that a changed source rebuilds in seconds.
set(CMAKE_UNITY_BUILD ON CACHE BOOL "Compile several sources as one")
set(CMAKE_UNITY_BUILD_BATCH_SIZE 8 CACHE STRING "How many sources are compiled as one")
if(CMAKE_UNITY_BUILD)
  list(PREPEND CMAKE_CXX_COMPILER_LAUNCHER bash ${CMAKE_CURRENT_LIST_DIR}/../scripts/compile-batch.sh)
endif()
