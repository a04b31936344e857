#!/bin/bash
# exports.sh LIBRARY HEADER...: the library exports, with a version, just what the headers declare.
set -euo pipefail

declared=$(cat "${@:2}" | tr '\n' ' ' | grep -oP 'KVSTOW_API [\w *]*?\Kkvstow_\w+(?=\()' | sort -u)
exported=$(nm -D --defined-only "$1" | awk '$2 != "A" { print $3 }')

if grep -v @@KVSTOW_ <<<"$exported"; then
    echo "these symbols have no version"
    exit 1
fi
diff -u --label declared --label exported <(echo "$declared") <(cut -d @ -f 1 <<<"$exported" | sort)
