#!/bin/bash
# Runs a command, or several with -- between them, while a private Wine is up, so that each test
# program starts at once.
source "$(dirname "$0")/common.sh"

mkdir -p "$BUILD"
WINEPREFIX=$(mktemp -d "$BUILD/wine.XXXXXX")
export WINEPREFIX WINEARCH=win64 WINEDEBUG=-all WINEPATH=Z:$TOOLS/windows/bin
# No offer to download Mono or Gecko, no desktop entries, and no debugger waiting after a crash.
export WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe,winedbg.exe='
# Wine spells the names of files in the charset of the locale.
export LC_ALL=C.UTF-8
unset DISPLAY WAYLAND_DISPLAY

stop_wine() {
    wineserver -k && wineserver -w || true
    rm -rf "$WINEPREFIX"
}
trap stop_wine EXIT

log=$BUILD/wine.log
{ wineserver -p && scripts/without-aslr.sh wine wineboot; } </dev/null &>"$log" || die "Wine did not start; see $log"
command=()
for word in "$@" --; do
    if [[ $word == -- ]]; then
        scripts/without-aslr.sh "${command[@]}"
        command=()
    else
        command+=("$word")
    fi
done
