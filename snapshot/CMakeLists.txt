# The model is apart so that the injected library links nothing of the format.
file(GLOB sources CONFIGURE_DEPENDS model/*.cpp)
add_library(ptxstep_model STATIC ${sources})
target_link_libraries(ptxstep_model PUBLIC ptxstep_ptx)
ptxstep_optimise_lightly(ptxstep_model)

file(GLOB sources CONFIGURE_DEPENDS format/*.cpp)
add_library(ptxstep_snapshot STATIC ${sources})
target_link_libraries(ptxstep_snapshot PUBLIC ptxstep_model PRIVATE libzip_headers)
ptxstep_optimise_lightly(ptxstep_snapshot)
