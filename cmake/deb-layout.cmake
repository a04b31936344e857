# Moves staged files to where Debian expects them. CPack runs it before it packs.
set(share ${CPACK_TEMPORARY_DIRECTORY}/usr/share)
file(RENAME ${share}/zsh/site-functions ${share}/zsh/vendor-completions)
file(COPY_FILE ${share}/doc/kvstow/LICENSE ${share}/doc/kvstow/copyright)
execute_process(COMMAND gzip -9n ${share}/man/man1/kvstow.1 COMMAND_ERROR_IS_FATAL ANY)
