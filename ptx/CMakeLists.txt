ptxstep_library(ptx ptxstep_base)
