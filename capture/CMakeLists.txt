# What the guest and the supervisor share. It is apart so that the guest links nothing more.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS protocol/*.cpp frameworks/*.cpp scan/*.cpp)
list(FILTER sources EXCLUDE REGEX nvrtc_watcher)
add_library(ptxstep_protocol STATIC ${sources})
target_link_libraries(ptxstep_protocol PUBLIC ptxstep_harness)
ptxstep_optimise_fully(ptxstep_protocol)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS supervisor/*.cpp)
add_library(ptxstep_capture STATIC ${sources})
target_link_libraries(ptxstep_capture PUBLIC ptxstep_protocol ptxstep_snapshot)
ptxstep_optimise_lightly(ptxstep_capture)

# The library that goes into other people's programs exports only its entry points, and brings its
# own C++ library because theirs may be older.
file(GLOB sources CONFIGURE_DEPENDS guest/*.cpp)
add_library(ptxstep_inject MODULE ${sources})
target_link_libraries(ptxstep_inject PRIVATE ptxstep_protocol)
ptxstep_optimise_fully(ptxstep_inject)
target_link_options(ptxstep_inject PRIVATE
  -static-libstdc++ -static-libgcc -Wl,-z,nodelete
  -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/guest/exports.map)
set_target_properties(ptxstep_inject PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# The loader gives an auditor a namespace of its own, in which it needs only the C library.
add_library(ptxstep_audit MODULE frameworks/nvrtc_watcher.cpp)
target_include_directories(ptxstep_audit PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(ptxstep_audit PRIVATE ${PTXSTEP_WARNINGS} -fno-exceptions)
target_link_libraries(ptxstep_audit PRIVATE cuda_headers ${CMAKE_DL_LIBS})
target_link_options(ptxstep_audit PRIVATE -Wl,--as-needed)
set_target_properties(ptxstep_audit PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
