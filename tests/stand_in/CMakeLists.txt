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

# ThreadSanitizer is told to overlook the driver's calls, which must therefore come from its file.
target_link_options(stand_in_cuda PRIVATE -static-libstdc++)

# scenarios_program(NAME): the program that the tests capture.
function(scenarios_program name)
  file(GLOB sources CONFIGURE_DEPENDS program/*.cpp)
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE
    ptxstep_options cuda_headers stand_in_cuda Threads::Threads ${CMAKE_DL_LIBS})
  target_compile_options(${name} PRIVATE -O0)
endfunction()

scenarios_program(scenarios)

# The program and the injected library again, under ThreadSanitizer. Only the guest's own sources
# are compiled again: its threads meet in those.
include(CheckLinkerFlag)
check_linker_flag(CXX -fsanitize=thread PTXSTEP_HAS_THREAD_SANITIZER)
if(PTXSTEP_HAS_THREAD_SANITIZER)
  scenarios_program(scenarios_tsan)
  get_target_property(guest_sources ptxstep_inject SOURCES)
  get_target_property(guest_libraries ptxstep_inject LINK_LIBRARIES)
  add_library(ptxstep_inject_tsan MODULE ${guest_sources})
  target_link_libraries(ptxstep_inject_tsan PRIVATE ${guest_libraries})
  foreach(target scenarios_tsan ptxstep_inject_tsan)
    target_compile_options(${target} PRIVATE -fsanitize=thread -O0 -g1)
    target_link_options(${target} PRIVATE -fsanitize=thread)
  endforeach()
endif()
