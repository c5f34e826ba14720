# ptxstep_install_package(SOURCES BUILT): puts the Python package in a wheel. BUILT has its extension.
function(ptxstep_install_package sources built)
  install(FILES ${sources}/pytest_ptxstep.py DESTINATION ${SKBUILD_PLATLIB_DIR} COMPONENT Runtime)
  if(PTXSTEP_MODULE)
    install(DIRECTORY ${sources}/ptxstep DESTINATION ${SKBUILD_PLATLIB_DIR} COMPONENT Runtime
      PATTERN __pycache__ EXCLUDE)
    install(PROGRAMS ${built}/_core.abi3.so DESTINATION ${SKBUILD_PLATLIB_DIR}/ptxstep
      COMPONENT Runtime)
  endif()
endfunction()
