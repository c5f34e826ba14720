# A driver and a CUPTI that need no GPU. Programs find them through LD_LIBRARY_PATH.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand-in)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand-in)

file(STRINGS ${FOLDER_OF_cuda_h}/cuda.h cuda_version REGEX "^#define CUDA_VERSION ")
string(REGEX MATCH "[0-9][0-9]" cuda_major "${cuda_version}")

# stand_in_library(NAME VERSION FOLDER LIBRARY...): the sources in FOLDER, as libNAME.so.VERSION.
function(stand_in_library name version folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_library(stand_in_${name} SHARED ${sources})
  set_target_properties(stand_in_${name} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version})
  target_link_libraries(stand_in_${name} PRIVATE ptxstep_options cuda_headers ${ARGN})
  # The time goes in the executor, which is optimised already.
  target_compile_options(stand_in_${name} PRIVATE -O0)
  target_link_options(stand_in_${name} PRIVATE
    -Wl,-z,nodelete -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
endfunction()

stand_in_library(cuda 1 driver ptxstep_ptx)
stand_in_library(cupti ${cuda_major} cupti stand_in_cuda)

# The program that the tests capture.
file(GLOB scenario_sources CONFIGURE_DEPENDS program/*.cpp)
add_executable(scenarios ${scenario_sources})
target_link_libraries(scenarios PRIVATE ptxstep_options cuda_headers stand_in_cuda Threads::Threads)
target_compile_options(scenarios PRIVATE -O0)
