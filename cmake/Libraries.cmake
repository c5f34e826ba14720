# The libraries that ptxstep uses. `pip install` cannot install a system's packages, so under it
# those that are missing are unpacked into the build folder, which needs no privileges.

set(debian_packages libfmt-dev nlohmann-json3-dev libcxxopts-dev libzstd-dev liblz4-dev libxxhash-dev
  libutfcpp-dev libedit-dev libzip-dev libhwy-dev)
set(unpacked ${PROJECT_BINARY_DIR}/libraries)
option(PTXSTEP_FETCH_LIBRARIES "Unpack missing libraries from the system's apt sources" OFF)

# ptxstep_find_libraries(MISSING): sets MISSING to the files that were not found.
function(ptxstep_find_libraries missing)
  set(prefixes $ENV{CONDA_PREFIX} ${unpacked}/usr)
  set(absent)
  foreach(header fmt/format.h nlohmann/json.hpp cxxopts.hpp zstd.h lz4.h xxhash.h utf8cpp/utf8.h
      editline/readline.h zip.h hwy/highway.h)
    string(REGEX MATCH "^[a-z0-9]+" name ${header})
    string(TOUPPER ${name}_INCLUDE_DIR folder)
    find_path(${folder} ${header} PATHS ${prefixes} PATH_SUFFIXES include)
    if(NOT ${folder})
      list(APPEND absent ${header})
    endif()
  endforeach()
  set(places PATHS ${prefixes} PATH_SUFFIXES lib lib/${CMAKE_LIBRARY_ARCHITECTURE})
  foreach(name zstd lz4 edit zip)
    string(TOUPPER ${name}_LIBRARY library)
    if(name STREQUAL "zip")
      find_library(${library} NAMES libzip.so libzip.so.5 libzip.so.4 ${places})
    else()
      # An archive comes first, so that the program runs where these are not installed.
      find_library(${library} NAMES lib${name}.a ${name} ${places})
    endif()
    if(NOT ${library})
      list(APPEND absent lib${name})
    endif()
  endforeach()
  # libedit's archive needs whichever of these the system has.
  foreach(name tinfo bsd md)
    string(TOUPPER ${name}_LIBRARY library)
    find_library(${library} NAMES lib${name}.a ${places})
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
    "  sudo dnf install fmt-devel json-devel cxxopts-devel libzstd-devel lz4-devel xxhash-devel utf8cpp-devel libedit-devel libzip-devel highway-devel libstdc++-static\n"
    "  conda install -c conda-forge fmt nlohmann_json cxxopts zstd lz4-c xxhash utfcpp libedit libzip libhwy\n")
endif()

add_library(third_party INTERFACE)
target_include_directories(third_party SYSTEM INTERFACE
  ${FMT_INCLUDE_DIR} ${NLOHMANN_INCLUDE_DIR} ${CXXOPTS_INCLUDE_DIR}
  ${ZSTD_INCLUDE_DIR} ${LZ4_INCLUDE_DIR} ${XXHASH_INCLUDE_DIR} ${UTF8CPP_INCLUDE_DIR})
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

add_library(libedit INTERFACE)
target_include_directories(libedit SYSTEM INTERFACE ${EDITLINE_INCLUDE_DIR})
target_link_libraries(libedit INTERFACE ${EDIT_LIBRARY})
foreach(archive ${TINFO_LIBRARY} ${BSD_LIBRARY} ${MD_LIBRARY})
  if(archive AND EDIT_LIBRARY MATCHES "\\.a$")
    target_link_libraries(libedit INTERFACE ${archive})
  endif()
endforeach()

# Systems have libzip only as a shared library, so it is loaded on first use, and a copy is
# installed. libzip_files lists it by its soname, after the libraries beyond glibc that it needs.
set(libzip_folder lib/ptxstep/libzip)
get_filename_component(folder ${ZIP_LIBRARY} DIRECTORY)
file(REAL_PATH ${ZIP_LIBRARY} real_file)
string(REGEX MATCH "libzip\\.so\\.([0-9]+)" soname ${real_file})
set(libzip_major_version ${CMAKE_MATCH_1})
set(libzip_files ${folder}/${soname})
execute_process(COMMAND ${CMAKE_COMMAND} -E env LD_LIBRARY_PATH=${folder} ldd ${real_file}
  OUTPUT_VARIABLE needs COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "=> /[^\n]+\\.so[.0-9]*" needs "${needs}")
list(FILTER needs EXCLUDE REGEX "/(lib(c|m|dl|rt|pthread)\\.so|ld-)[^/]*$")
foreach(need ${needs})
  string(REPLACE "=> " "" need ${need})
  list(PREPEND libzip_files ${need})
endforeach()
list(TRANSFORM libzip_files REPLACE ".*/" "" OUTPUT_VARIABLE sonames)
list(JOIN sonames ":" sonames)

add_library(libzip_headers INTERFACE)
target_include_directories(libzip_headers SYSTEM INTERFACE ${ZIP_INCLUDE_DIR})
target_compile_definitions(libzip_headers INTERFACE
  PTXSTEP_LIBZIP_FILES="${sonames}" PTXSTEP_LIBZIP_FOLDER="${libzip_folder}")
