set(PTXSTEP_WARNINGS
  -Wall -Wextra -Wshadow -Wno-missing-field-initializers $<$<BOOL:${PTXSTEP_WERROR}>:-Werror>)

add_library(ptxstep_options INTERFACE)
target_include_directories(ptxstep_options INTERFACE ${PROJECT_SOURCE_DIR})
# The host compiler must never fuse a multiply and an add: results have to be the same everywhere.
target_compile_options(ptxstep_options INTERFACE
  ${PTXSTEP_WARNINGS} -ffp-contract=off
  -ffunction-sections -fdata-sections)
target_link_options(ptxstep_options INTERFACE -Wl,--gc-sections)
# A GPU has neither errno nor floating-point traps, and they keep lane loops from being vectorised.
target_compile_options(ptxstep_options INTERFACE -fno-math-errno -fno-trapping-math)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_compile_options(ptxstep_options INTERFACE -mpopcnt)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 reports overlapping copies inside std::string that cannot happen.
  target_compile_options(ptxstep_options INTERFACE -Wno-restrict -Wno-stringop-overflow)
endif()
# With its default, GCC spends a twentieth of its time collecting its own garbage.
target_compile_options(ptxstep_options INTERFACE
  $<$<CXX_COMPILER_ID:GNU>:--param=ggc-min-heapsize=800000>)
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  target_compile_options(ptxstep_options INTERFACE -Wno-missing-designated-field-initializers
    -Wno-unknown-warning-option)
endif()
if(PTXSTEP_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  target_compile_options(ptxstep_options INTERFACE ${sanitizers})
  target_compile_options(ptxstep_options INTERFACE
    $<$<CXX_COMPILER_ID:Clang>:-fsanitize-ignorelist=${CMAKE_CURRENT_LIST_DIR}/sanitizer-ignorelist.txt>)
  target_compile_definitions(ptxstep_options INTERFACE _GLIBCXX_ASSERTIONS)
  target_link_options(ptxstep_options INTERFACE ${sanitizers})
endif()

# ptxstep_embed_assets(TARGET): for each file in an assets/ folder below the current one,
# `#include "FOLDER/assets/FILE.inc"` gives its text as a string literal.
function(ptxstep_embed_assets target)
  file(GLOB_RECURSE assets RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS *)
  list(FILTER assets INCLUDE REGEX "/assets/")
  foreach(asset ${assets})
    set(literal ${PROJECT_BINARY_DIR}/generated/${asset}.inc)
    add_custom_command(OUTPUT ${literal} DEPENDS ${PROJECT_SOURCE_DIR}/${asset}
      COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR}/${asset} -DOUTPUT=${literal}
              -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake)
    target_sources(${target} PRIVATE ${literal})
  endforeach()
  target_include_directories(${target} PRIVATE ${PROJECT_BINARY_DIR}/generated)
endfunction()

# Common headers are parsed once for each of two levels of optimisation. GCC crashes on a header
# that was precompiled at another level.
set(common_headers <algorithm> <chrono> <cmath> <deque> <filesystem> <functional> <map> <memory>
  <mutex> <optional> <ranges> <set> <span> <string> <thread> <unordered_map> <variant> <vector>
  <fmt/format.h>)

function(ptxstep_optimise_fully target)
  if(target STREQUAL "ptxstep_base")
    target_precompile_headers(${target} PRIVATE ${common_headers})
  else()
    target_precompile_headers(${target} REUSE_FROM ptxstep_base)
  endif()
endfunction()

# For code whose time goes in the folders that it calls.
function(ptxstep_optimise_lightly target)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
  if(target STREQUAL "ptxstep_model")
    target_precompile_headers(${target} PRIVATE
      ${common_headers} ${PROJECT_SOURCE_DIR}/snapshot/model/json.hpp)
  else()
    target_precompile_headers(${target} REUSE_FROM ptxstep_model)
  endif()
endfunction()

# ptxstep_library(NAME LIBRARY...): every source below the current folder, as ptxstep_NAME.
function(ptxstep_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(ptxstep_${name} STATIC ${sources})
  target_link_libraries(ptxstep_${name} PUBLIC ptxstep_options ${ARGN})
endfunction()

# ptxstep_vectorise(TARGET SOURCE): for a source that includes itself once for each of Highway's targets.
function(ptxstep_vectorise target source)
  target_include_directories(${target} SYSTEM PRIVATE ${HWY_INCLUDE_DIR})
  set_source_files_properties(${source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  # Ubuntu 22.04 has a Highway that lacks operations which are used.
  file(STRINGS ${HWY_INCLUDE_DIR}/hwy/highway.h is_too_old REGEX "^#define HWY_MAJOR 0")
  if(is_too_old)
    message(WARNING "Highway is older than 1.0, so ${source} is built without vectors, and is slower")
    set_property(SOURCE ${source} APPEND PROPERTY COMPILE_DEFINITIONS PTXSTEP_WITHOUT_HIGHWAY)
  endif()
endfunction()
