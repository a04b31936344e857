#!/bin/bash
# Runs a command with the environment through which tests find the build and what set-up installed.
source "$(dirname "$0")/common.sh"

export PYTHONPATH=$PWD/python${PYTHONPATH:+:$PYTHONPATH}
export KVSTOW_LIBRARY=${KVSTOW_LIBRARY:-$BUILD/libkvstow.so}
export KVSTOW_PROGRAM=${KVSTOW_PROGRAM:-$BUILD/kvstow}
export KVSTOW_VENDOR_DIR=${KVSTOW_VENDOR_DIR:-$TOOLS/vendor}
if [[ -x $TOOLS/llama/bin/llama-server ]]; then
    export KVSTOW_LLAMA_SERVER=${KVSTOW_LLAMA_SERVER:-$TOOLS/llama/bin/llama-server}
fi
export UBSAN_OPTIONS=${UBSAN_OPTIONS:-print_stacktrace=1}
exec "$@"
