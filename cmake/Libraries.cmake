# The libraries that are compiled in. `pip install` cannot install a system's packages, so under it
# those that are missing are unpacked into the build folder, which needs no privileges.

set(debian_packages libfmt-dev nlohmann-json3-dev libcxxopts-dev libzstd-dev liblz4-dev libxxhash-dev
  zlib1g-dev libhwy-dev)
set(unpacked ${PROJECT_BINARY_DIR}/libraries)
option(PTXSTEP_FETCH_LIBRARIES "Unpack missing libraries from the system's apt sources" OFF)

# ptxstep_find_libraries(MISSING): sets MISSING to the files that were not found.
function(ptxstep_find_libraries missing)
  set(prefixes $ENV{CONDA_PREFIX} ${unpacked}/usr)
  set(absent)
  foreach(header fmt/format.h nlohmann/json.hpp cxxopts.hpp zstd.h lz4.h xxhash.h zlib.h hwy/highway.h)
    string(REGEX MATCH "^[a-z0-9]+" name ${header})
    string(TOUPPER ${name}_INCLUDE_DIR folder)
    find_path(${folder} ${header} PATHS ${prefixes} PATH_SUFFIXES include)
    if(NOT ${folder})
      list(APPEND absent ${header})
    endif()
  endforeach()
  foreach(name zstd lz4)
    string(TOUPPER ${name}_LIBRARY library)
    # An archive comes first, so that the program runs where these are not installed.
    find_library(${library} NAMES lib${name}.a ${name}
      PATHS ${prefixes} PATH_SUFFIXES lib lib/${CMAKE_LIBRARY_ARCHITECTURE})
    if(NOT ${library})
      list(APPEND absent lib${name})
    endif()
  endforeach()
  list(JOIN absent ", " absent)
  set(${missing} "${absent}" PARENT_SCOPE)
endfunction()

ptxstep_find_libraries(missing)
if(missing AND PTXSTEP_FETCH_LIBRARIES)
  message(STATUS "No ${missing}: unpacking the system's packages into ${unpacked}")
  execute_process(COMMAND bash ${PROJECT_SOURCE_DIR}/scripts/unpack-packages.sh ${unpacked} ${debian_packages})
  ptxstep_find_libraries(missing)
endif()
if(missing)
  list(JOIN debian_packages " " names)
  message(FATAL_ERROR "Building ptxstep needs ${missing}. Run one of these, and try again:\n"
    "  sudo apt-get install ${names}\n"
    "  sudo dnf install fmt-devel json-devel cxxopts-devel libzstd-devel lz4-devel xxhash-devel zlib-devel highway-devel libstdc++-static\n"
    "  conda install -c conda-forge fmt nlohmann_json cxxopts zstd lz4-c xxhash zlib libhwy\n")
endif()

add_library(third_party INTERFACE)
target_include_directories(third_party SYSTEM INTERFACE
  ${FMT_INCLUDE_DIR} ${NLOHMANN_INCLUDE_DIR} ${CXXOPTS_INCLUDE_DIR}
  ${ZSTD_INCLUDE_DIR} ${LZ4_INCLUDE_DIR} ${XXHASH_INCLUDE_DIR} ${ZLIB_INCLUDE_DIR})
target_link_libraries(third_party INTERFACE ${ZSTD_LIBRARY} ${LZ4_LIBRARY})
# A shared one outside the system's folders, such as conda's, must still be found once installed.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
# From fmt 12.2, fmt/core.h has fmt::format only on request.
target_compile_definitions(third_party INTERFACE FMT_DEPRECATED_HEAVY_CORE)
# base/fmt_library.cpp knows what fmt leaves to its library from version 9 on.
file(STRINGS ${FMT_INCLUDE_DIR}/fmt/core.h is_fmt_8 REGEX "^#define FMT_VERSION 8")
if(is_fmt_8)
  target_compile_definitions(third_party INTERFACE FMT_HEADER_ONLY=1)
endif()
