# find_package(ptxstep) gives the library target ptxstep::ptxstep.
include("${CMAKE_CURRENT_LIST_DIR}/ptxstepTargets.cmake")
