ptxstep_library(base third_party Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(ptxstep_base PUBLIC PTXSTEP_VERSION="${PROJECT_VERSION}")
