add_executable(stpmv_api api/stpmv_api.cpp)
target_link_libraries(stpmv_api PRIVATE ptxstep::ptxstep ptxstep_options)
