# fmt is compiled in, so that the injected library cannot clash with the copy its host uses.
# A sanitized build goes into no other program, and is much quicker to compile with the shared one.
ptxstep_library(base $<IF:$<BOOL:${PTXSTEP_SANITIZE}>,fmt::fmt,fmt::fmt-header-only>
   Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(ptxstep_base SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
target_compile_definitions(ptxstep_base PUBLIC PTXSTEP_VERSION="${PROJECT_VERSION}")
