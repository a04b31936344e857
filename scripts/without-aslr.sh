#!/bin/sh
# Runs a command without address randomisation, where that is allowed. Sanitizers older than GCC 14
# and Clang 18 crash at start on kernels that randomise 32 bits. Debian's Wine fails once in a few
# thousand starts, when its heap lands on an address that Windows fixes.
if setarch -R true 2>/dev/null; then
    exec setarch -R "$@"
fi
exec "$@"
