ptxstep_library(report ptxstep_investigate)
ptxstep_embed_assets(ptxstep_report)
# The loops that take the time are in the folders that this one calls.
target_compile_options(ptxstep_report PRIVATE $<$<CONFIG:Release>:-O1>)
