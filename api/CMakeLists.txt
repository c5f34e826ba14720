file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(ptxstep_api SHARED ${sources})
add_library(ptxstep::ptxstep ALIAS ptxstep_api)
target_link_libraries(ptxstep_api PRIVATE ptxstep_report)
ptxstep_optimise_lightly(ptxstep_api)
target_include_directories(ptxstep_api PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_compile_features(ptxstep_api PUBLIC cxx_std_20)
target_link_options(ptxstep_api PRIVATE -Wl,--exclude-libs,ALL)
# It looks beside itself for the ptxstep program, which runs its GPU launches.
set_target_properties(ptxstep_api PROPERTIES
  OUTPUT_NAME ptxstep EXPORT_NAME ptxstep SOVERSION 0
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_dependencies(ptxstep_api ptxstep)
