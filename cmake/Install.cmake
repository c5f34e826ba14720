# What `cmake --install` and the packages hold. Everything is found relative to the program, so the
# tree can be moved. The wheel has the Runtime component alone.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# base/own_files.cpp relies on these three folders, whatever the system calls its own.
install(TARGETS ptxstep DESTINATION bin COMPONENT Runtime)
install(TARGETS ptxstep_inject ptxstep_audit DESTINATION lib/ptxstep COMPONENT Runtime)
foreach(library ${libzip_files})
  file(REAL_PATH ${library} real_file)
  get_filename_component(soname ${library} NAME)
  install(FILES ${real_file} RENAME ${soname} DESTINATION ${libzip_folder} COMPONENT Runtime)
endforeach()
install(DIRECTORY examples DESTINATION share/ptxstep COMPONENT Runtime
  PATTERN CMakeLists.txt EXCLUDE PATTERN *.snap EXCLUDE PATTERN __pycache__ EXCLUDE)

install(FILES README.md LICENSE NOTICE DESTINATION ${CMAKE_INSTALL_DOCDIR} COMPONENT Runtime)
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR} COMPONENT Runtime)

set(help ${PROJECT_BINARY_DIR}/help)
install(FILES ${help}/ptxstep.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 COMPONENT Runtime)
install(FILES ${help}/ptxstep.bash RENAME ptxstep
  DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions COMPONENT Runtime)
install(FILES ${help}/ptxstep.zsh RENAME _ptxstep
  DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions COMPONENT Runtime)
install(FILES ${help}/ptxstep.fish
  DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d COMPONENT Runtime)

set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/ptxstep)
install(TARGETS ptxstep_api EXPORT ptxstep LIBRARY COMPONENT Development
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY api/include/ TYPE INCLUDE COMPONENT Development)
install(EXPORT ptxstep NAMESPACE ptxstep:: FILE ptxstepTargets.cmake
  DESTINATION ${config_folder} COMPONENT Development)
# Nothing that is public ever breaks, so any later version will do.
write_basic_package_version_file(${PROJECT_BINARY_DIR}/package/ptxstepConfigVersion.cmake
  COMPATIBILITY AnyNewerVersion)
install(FILES cmake/ptxstepConfig.cmake ${PROJECT_BINARY_DIR}/package/ptxstepConfigVersion.cmake
  DESTINATION ${config_folder} COMPONENT Development)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The ptxstep maintainers")
set(CPACK_PACKAGE_DESCRIPTION
  "ptxstep captures the kernel launches of unmodified programs into snapshots,
replays them on a GPU or on a CPU, and diffs them launch by launch and
instruction by instruction.")
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${PROJECT_SOURCE_DIR}/cmake/DebianLayout.cmake)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# These are loaded at run time, which dpkg-shlibdeps cannot see.
set(CPACK_DEBIAN_PACKAGE_DEPENDS libzip${libzip_major_version})
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "cuda-toolkit | nvidia-cuda-toolkit")
include(CPack)
