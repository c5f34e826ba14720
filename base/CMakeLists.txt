ptxstep_library(base third_party Threads::Threads ${CMAKE_DL_LIBS})
ptxstep_optimise_fully(ptxstep_base)
target_compile_definitions(ptxstep_base PUBLIC PTXSTEP_VERSION="${PROJECT_VERSION}")
