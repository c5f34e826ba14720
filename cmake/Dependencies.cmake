find_package(Threads REQUIRED)
find_package(fmt 8 REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_library(ZSTD_LIBRARY zstd REQUIRED)
find_library(LZ4_LIBRARY lz4 REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

# Only CUDA's headers are needed to build: its libraries are loaded at run time.
set(PTXSTEP_CUDA_ROOT "" CACHE PATH "A CUDA toolkit, or a folder of NVIDIA's wheels")
file(GLOB wheel_roots ${PTXSTEP_CUDA_ROOT}/nvidia/*)
set(cuda_roots
  ${wheel_roots} ${PTXSTEP_CUDA_ROOT} $ENV{CUDA_HOME} $ENV{CUDA_PATH} $ENV{CONDA_PREFIX}
  /usr/local/cuda)
add_library(cuda_headers INTERFACE)
foreach(header cuda.h nvrtc.h cupti.h crt/host_defines.h nvtx3/nvToolsExt.h)
  string(MAKE_C_IDENTIFIER "FOLDER_OF_${header}" folder)
  find_path(${folder} ${header} REQUIRED HINTS ${cuda_roots}
    PATH_SUFFIXES include extras/CUPTI/include targets/x86_64-linux/include
                  targets/sbsa-linux/include)
  target_include_directories(cuda_headers SYSTEM INTERFACE ${${folder}})
endforeach()
