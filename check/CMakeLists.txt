ptxstep_library(check ptxstep_ptx)
ptxstep_embed_assets(ptxstep_check)
ptxstep_optimise_fully(ptxstep_check)

file(GLOB headers RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS */*_checker.hpp)
list(TRANSFORM headers REPLACE ".+" "#include \"\\0\"\n")
list(JOIN headers "" includes)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/check/checker_headers.inc CONTENT "${includes}")
target_include_directories(ptxstep_check PUBLIC ${PROJECT_BINARY_DIR}/generated)
