ptxstep_library(ptx ptxstep_base ${ZSTD_LIBRARY} ${LZ4_LIBRARY})
