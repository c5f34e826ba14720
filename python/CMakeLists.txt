# The build folder has the package as links, so that PYTHONPATH=build/python finds it whole. The
# program needs its _triton/ for `--with FILE.py`, even where the extension is not built.
set(package ${CMAKE_CURRENT_BINARY_DIR}/ptxstep)
file(MAKE_DIRECTORY ${package})
file(GLOB entries RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *.py ptxstep/*)
list(FILTER entries EXCLUDE REGEX __pycache__)
foreach(entry ${entries})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${entry} ${CMAKE_CURRENT_BINARY_DIR}/${entry} SYMBOLIC)
endforeach()
install(DIRECTORY ptxstep/_triton DESTINATION lib/ptxstep/python COMPONENT Runtime
  PATTERN __pycache__ EXCLUDE)

# Only a wheel has a place for the package.
if(SKBUILD)
  include(${PROJECT_SOURCE_DIR}/cmake/InstallPackage.cmake)
  ptxstep_install_package(${CMAKE_CURRENT_SOURCE_DIR} ${package})
endif()

add_custom_target(ptxstep_wheel)
add_dependencies(ptxstep_wheel ptxstep)
if(NOT PTXSTEP_MODULE)
  return()
endif()

include(${PROJECT_SOURCE_DIR}/cmake/Nanobind.cmake)
add_library(ptxstep_python STATIC core/array_launch.cpp core/snapshot_arrays.cpp)
target_link_libraries(ptxstep_python PUBLIC ptxstep_commands)
ptxstep_optimise_lightly(ptxstep_python)

# With nanobind's backend in a package of its own, one extension serves Python 3.10 and all later.
nanobind_add_module(_core BACKEND_MODULE nanobind_backend NB_SUPPRESS_WARNINGS NOMINSIZE
  core/module.cpp)
target_link_libraries(_core PRIVATE ptxstep_python)
target_compile_options(_core PRIVATE -O1)
# Like the program, it goes to machines whose C++ library may be older. libgcc stays shared, since
# its exceptions pass through nanobind's frames, and a process must have only one unwinder.
target_link_options(_core PRIVATE -static-libstdc++ -Wl,--exclude-libs,ALL)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
add_dependencies(ptxstep_wheel _core)
