find_package(Threads REQUIRED)
include(${CMAKE_CURRENT_LIST_DIR}/Libraries.cmake)

# Only CUDA's headers are needed to build: its libraries are loaded at run time. Under pip they
# are among the build's requirements, whose folder is in CMAKE_PREFIX_PATH.
set(PTXSTEP_CUDA_ROOT "" CACHE PATH "A CUDA toolkit, or a folder of NVIDIA's wheels")
set(cuda_roots)
foreach(prefix ${PTXSTEP_CUDA_ROOT} ${CMAKE_PREFIX_PATH})
  file(GLOB wheel_roots ${prefix}/nvidia/*)
  list(APPEND cuda_roots ${wheel_roots} ${prefix})
endforeach()
list(APPEND cuda_roots $ENV{CUDA_HOME} $ENV{CUDA_PATH} $ENV{CONDA_PREFIX} /usr/local/cuda /opt/cuda)

string(CONCAT cuda_advice "Run `make`, which fetches them, or name a toolkit with "
  "-DPTXSTEP_CUDA_ROOT=FOLDER. pip fetches them unless it is given --no-build-isolation.")
add_library(cuda_headers INTERFACE)
foreach(header cuda.h nvrtc.h cupti.h crt/host_defines.h nvtx3/nvToolsExt.h)
  string(MAKE_C_IDENTIFIER "FOLDER_OF_${header}" folder)
  find_path(${folder} ${header} HINTS ${cuda_roots}
    PATH_SUFFIXES include extras/CUPTI/include targets/x86_64-linux/include
                  targets/sbsa-linux/include)
  if(NOT ${folder})
    message(FATAL_ERROR "Building ptxstep needs CUDA's headers, and ${header} was not found. ${cuda_advice}")
  endif()
  target_include_directories(cuda_headers SYSTEM INTERFACE ${${folder}})
endforeach()

file(STRINGS ${FOLDER_OF_cuda_h}/cuda.h is_new_enough REGEX cuFuncGetParamInfo LIMIT_COUNT 1)
if(NOT is_new_enough)
  message(FATAL_ERROR "Building ptxstep needs the headers of CUDA 12.4 or later, and those in "
    "${FOLDER_OF_cuda_h} are older. ${cuda_advice}")
endif()
