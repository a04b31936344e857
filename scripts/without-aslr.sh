#!/bin/sh
# Runs a command without address randomisation, where that is allowed. Sanitizers older than GCC 14
# and Clang 18 crash at start on kernels that randomise 32 bits.
if setarch -R true 2>/dev/null; then
    exec setarch -R "$@"
fi
exec "$@"
