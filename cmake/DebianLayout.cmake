# Rearranges the staged files of the .deb where Debian's habits differ from other systems'.
set(share ${CPACK_TEMPORARY_DIRECTORY}/usr/share)
execute_process(COMMAND gzip -9n ${share}/man/man1/ptxstep.1 COMMAND_ERROR_IS_FATAL ANY)
file(RENAME ${share}/zsh/site-functions ${share}/zsh/vendor-completions)
file(COPY_FILE ${share}/doc/ptxstep/NOTICE ${share}/doc/ptxstep/copyright)
# The package depends on the system's libzip.
file(REMOVE_RECURSE ${CPACK_TEMPORARY_DIRECTORY}/usr/lib/ptxstep/libzip)
