# Lets scikit-build-core pack the finished build in PTXSTEP_BUILD, without compiling it again.
cmake_minimum_required(VERSION 3.22)
project(ptxstep_prebuilt LANGUAGES NONE)
add_custom_target(ptxstep_wheel)
install(SCRIPT ${PTXSTEP_BUILD}/cmake_install.cmake ALL_COMPONENTS)
include(../InstallPackage.cmake)
ptxstep_install_package(${CMAKE_CURRENT_SOURCE_DIR}/../../python ${PTXSTEP_BUILD}/python/ptxstep)
