ptxstep_library(snapshot ptxstep_ptx)
