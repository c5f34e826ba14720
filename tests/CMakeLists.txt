# Tests are not optimised, so larger batches of them rebuild as quickly.
set(CMAKE_UNITY_BUILD_BATCH_SIZE 32)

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
  add_executable(${folder}_tests ${sources})
  target_link_libraries(${folder}_tests PRIVATE ptxstep_test_main ${ARGN})
  # Test bodies take long to optimise and gain nothing from it.
  target_compile_options(${folder}_tests PRIVATE -O0)
  doctest_discover_tests(${folder}_tests TEST_PREFIX "${folder}: "
    PROPERTIES SKIP_REGULAR_EXPRESSION "SKIPPED:" ENVIRONMENT PTXSTEP_CUDA_ROOT=${PTXSTEP_CUDA_ROOT})
endfunction()

ptxstep_tests(base ptxstep_base)
ptxstep_tests(ptx ptxstep_ptx)
ptxstep_tests(check ptxstep_check)
ptxstep_tests(harness ptxstep_harness ptxstep_snapshot)
ptxstep_tests(capture ptxstep_capture)
add_dependencies(capture_tests ptxstep_audit)
ptxstep_tests(replay ptxstep_report)

# It records the fixtures of harness/machine_check_test.cpp on a GPU.
add_executable(record_patch_runs EXCLUDE_FROM_ALL support/record_patch_runs.cpp)
target_link_libraries(record_patch_runs PRIVATE ptxstep_harness ptxstep_snapshot)
set_target_properties(record_patch_runs PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# libFuzzer comes with Clang. fuzz/test_fuzz.py runs this program, and is skipped without it.
if(PTXSTEP_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz/*.cpp)
  add_executable(fuzz ${fuzz_sources})
  target_link_libraries(fuzz PRIVATE ptxstep_report)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
  target_compile_definitions(fuzz PRIVATE PTXSTEP_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  set_target_properties(fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endif()

# An uninstrumented Python cannot load a sanitized library.
if(NOT PTXSTEP_SANITIZE)
  add_library(python_probe MODULE support/python_probe.cpp)
  target_link_libraries(python_probe PRIVATE ptxstep_protocol)
  target_link_options(python_probe PRIVATE -Wl,--exclude-libs,ALL)
  set_target_properties(python_probe PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endif()

# The stand-in runs the product's own kernels over large buffers too, which an executor that is
# sanitized and not optimised is far too slow for. ThreadSanitizer needs a build with no other.
if(NOT PTXSTEP_SANITIZE)
  add_subdirectory(stand_in)
  add_subdirectory(vote)
endif()

# The tests that use the product from outside are in Python, where NumPy is the reference.
set(PTXSTEP_TEST_PYTHON ${PROJECT_BINARY_DIR}/venv/bin/python
  CACHE FILEPATH "A Python with the packages of tests/requirements.txt")
file(GLOB scripts RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS */test_*.py)
if(PTXSTEP_SANITIZE)
  list(FILTER scripts EXCLUDE REGEX "^(install|python|stand_in)/")
endif()
foreach(script ${scripts})
  get_filename_component(label ${script} DIRECTORY)
  add_test(NAME ${script} COMMAND ${PTXSTEP_TEST_PYTHON} -B -m pytest -q ${script}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${script} PROPERTIES
    LABELS ${label} SKIP_RETURN_CODE 77
    ENVIRONMENT "PTXSTEP_BUILD=${PROJECT_BINARY_DIR};PTXSTEP_SANITIZED=${PTXSTEP_SANITIZE}")
endforeach()
