# The faults that the tests plant. The product has no switch for them.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bad-hardware)
set(CMAKE_CXX_VISIBILITY_PRESET default)

add_library(bad_node MODULE bad_node.cpp)
target_link_libraries(bad_node PRIVATE ptxstep_options ${CMAKE_DL_LIBS})

# bad_gpus takes the stand-in's name, and so must load it by another. It is linked against an empty
# library of that name, in whose place it finds the stand-in when it runs.
file(CONFIGURE OUTPUT empty.cpp CONTENT "")
add_library(good_gpu SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
set_target_properties(good_gpu PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(bad_gpus MODULE bad_gpus.cpp)
set_target_properties(bad_gpus PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1 SKIP_BUILD_RPATH ON)
target_link_libraries(bad_gpus PRIVATE ptxstep_options cuda_headers good_gpu ${CMAKE_DL_LIBS})
target_link_options(bad_gpus PRIVATE -Wl,--no-as-needed)
add_dependencies(bad_gpus stand_in_cuda)

set(folder ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
file(MAKE_DIRECTORY ${folder})
file(CREATE_LINK ../stand-in/libcuda.so.1 ${folder}/libgood_gpu.so SYMBOLIC)
file(CREATE_LINK libcuda.so.1 ${folder}/libnvidia-ml.so.1 SYMBOLIC)
