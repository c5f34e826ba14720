# Finds Python's headers, and the nanobind that is installed for that Python.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
set(python_version ${Python_VERSION_MAJOR}.${Python_VERSION_MINOR})
execute_process(COMMAND ${Python_EXECUTABLE} -c "import sysconfig; print(sysconfig.get_path('include'))"
  OUTPUT_VARIABLE python_headers OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)

# Debian keeps them in a package that its Python does not need.
if(NOT EXISTS ${python_headers}/Python.h AND PTXSTEP_FETCH_LIBRARIES)
  execute_process(COMMAND bash ${PROJECT_SOURCE_DIR}/scripts/unpack-packages.sh ${unpacked}
    libpython${python_version}-dev)
  set(python_headers ${unpacked}/usr/include/python${python_version})
  include_directories(SYSTEM ${unpacked}/usr/include)
endif()
if(NOT EXISTS ${python_headers}/Python.h)
  message(FATAL_ERROR "Building ptxstep's module needs Python.h. Run one of these, and try again:\n"
    "  sudo apt-get install python${python_version}-dev\n"
    "  sudo dnf install python${python_version}-devel\n")
endif()

# FindPython would not look in the unpacked folder, and an extension needs only the headers.
set(Python_INCLUDE_DIRS ${python_headers})
if(NOT TARGET Python::Module)
  add_library(Python::Module INTERFACE IMPORTED)
endif()
set(Python_SOSABI abi3)

execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_DIR OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind 3 CONFIG REQUIRED)
