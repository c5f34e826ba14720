# The commands that return a report are a library, which the Python module uses too.
set(reporting_sources
  commands/diff.cpp commands/replay.cpp commands/run.cpp commands/step.cpp commands/sweep.cpp
  common/arguments.cpp common/block_choice.cpp common/changed_code.cpp common/colour.cpp
  common/next_command.cpp common/page_option.cpp common/shared_options.cpp
  common/snapshot_operand.cpp)
add_library(ptxstep_commands STATIC ${reporting_sources})
target_link_libraries(ptxstep_commands PUBLIC ptxstep_report)
ptxstep_optimise_lightly(ptxstep_commands)

file(GLOB_RECURSE sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *.cpp)
list(REMOVE_ITEM sources ${reporting_sources})
add_executable(ptxstep ${sources})
target_link_libraries(ptxstep PRIVATE ptxstep_commands ptxstep_capture libedit)
set_target_properties(ptxstep PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_dependencies(ptxstep ptxstep_inject ptxstep_audit)
ptxstep_optimise_lightly(ptxstep)
# The precompiled headers are valid only with the option that the libraries have.
target_compile_options(ptxstep PRIVATE -fPIC)
if(NOT PTXSTEP_SANITIZE)
  # The wheel goes to machines whose C++ library may be older.
  target_link_options(ptxstep PRIVATE -static-libstdc++ -static-libgcc)
endif()

set(help ${PROJECT_BINARY_DIR}/help)
file(MAKE_DIRECTORY ${help})
add_custom_command(TARGET ptxstep POST_BUILD VERBATIM COMMAND ptxstep manual > ${help}/ptxstep.1)
foreach(shell bash zsh fish)
  add_custom_command(TARGET ptxstep POST_BUILD VERBATIM
    COMMAND ptxstep completion ${shell} > ${help}/ptxstep.${shell})
endforeach()
