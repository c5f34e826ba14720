ptxstep_library(investigate ptxstep_replay)
ptxstep_embed_assets(ptxstep_investigate)
# The loops that take the time are in the folders that this one calls.
target_compile_options(ptxstep_investigate PRIVATE $<$<CONFIG:Release>:-O1>)
