ptxstep_library(ptx ptxstep_base)
ptxstep_optimise_fully(ptxstep_ptx)
ptxstep_vectorise(ptxstep_ptx exec/machine/word_access.cpp)
