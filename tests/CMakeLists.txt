find_package(doctest REQUIRED)
include(${doctest_DIR}/doctest.cmake)

add_library(ptxstep_test_main STATIC support/main.cpp)
target_link_libraries(ptxstep_test_main PUBLIC ptxstep_base doctest::doctest)
target_compile_definitions(ptxstep_test_main PUBLIC
  DOCTEST_CONFIG_SUPER_FAST_ASSERTS
  PTXSTEP_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# ptxstep_tests(FOLDER LIBRARY...): every source below tests/FOLDER, as the program FOLDER_tests.
function(ptxstep_tests folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(NOT sources)
    return()
  endif()
  add_executable(${folder}_tests ${sources})
  target_link_libraries(${folder}_tests PRIVATE ptxstep_test_main ${ARGN})
  # Test bodies take long to optimise and gain nothing from it.
  target_compile_options(${folder}_tests PRIVATE -O0)
  doctest_discover_tests(${folder}_tests TEST_PREFIX "${folder}: ")
endfunction()

ptxstep_tests(base ptxstep_base)
ptxstep_tests(ptx ptxstep_ptx)
ptxstep_tests(harness ptxstep_harness)
ptxstep_tests(capture ptxstep_capture)
ptxstep_tests(replay ptxstep_replay)
