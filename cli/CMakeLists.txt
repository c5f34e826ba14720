find_path(CXXOPTS_INCLUDE_DIR cxxopts.hpp REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(ptxstep ${sources})
target_link_libraries(ptxstep PRIVATE ptxstep_replay)
target_include_directories(ptxstep SYSTEM PRIVATE ${CXXOPTS_INCLUDE_DIR})
set_target_properties(ptxstep PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_dependencies(ptxstep ptxstep_inject ptxstep_audit)
# Nothing here is hot, and it is slow to optimise.
target_compile_options(ptxstep PRIVATE -O1)
