add_executable(library_coverage EXCLUDE_FROM_ALL library_coverage.cpp)
target_link_libraries(library_coverage PRIVATE ptxstep_ptx)

add_executable(list_contractions EXCLUDE_FROM_ALL list_contractions.cpp)
target_link_libraries(list_contractions PRIVATE ptxstep_ptx)

# cpu_speed.py compiles this itself. It is here for the linters.
add_library(plain_loops MODULE EXCLUDE_FROM_ALL workloads/cpu/plain_loops.cpp)
