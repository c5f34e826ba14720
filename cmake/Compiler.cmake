# Says at once what a build would otherwise fail on after minutes.
if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  message(FATAL_ERROR "ptxstep runs only on Linux.")
endif()

string(CONCAT compiler_advice "Run one of these, and try again:\n"
  "  sudo apt-get install g++\n"
  "  sudo dnf install gcc-c++ libstdc++-static\n"
  "  conda install -c conda-forge cxx-compiler\n")
find_program(PTXSTEP_ANY_COMPILER NAMES c++ g++ clang++)
if(NOT PTXSTEP_ANY_COMPILER AND NOT CMAKE_CXX_COMPILER AND NOT DEFINED ENV{CXX})
  message(FATAL_ERROR "Building ptxstep needs a C++ compiler. ${compiler_advice}")
endif()

enable_language(CXX)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 11)
  message(FATAL_ERROR "Building ptxstep needs C++20, and GCC ${CMAKE_CXX_COMPILER_VERSION} has too "
    "little of it. Name a newer compiler in CXX, as CXX=g++-12, or run\n"
    "  conda install -c conda-forge cxx-compiler\n")
endif()

include(CheckLinkerFlag)
check_linker_flag(CXX -static-libstdc++ PTXSTEP_HAS_STATIC_LIBSTDCXX)
if(NOT PTXSTEP_HAS_STATIC_LIBSTDCXX)
  unset(PTXSTEP_HAS_STATIC_LIBSTDCXX CACHE)
  message(FATAL_ERROR "Building ptxstep needs libstdc++.a. ${compiler_advice}")
endif()
