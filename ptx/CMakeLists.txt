ptxstep_library(ptx ptxstep_base)
# A GPU has neither errno nor floating-point traps, and they keep lane loops from being vectorised.
target_compile_options(ptxstep_ptx PRIVATE -fno-math-errno -fno-trapping-math)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_compile_options(ptxstep_ptx PRIVATE -mpopcnt)
endif()
