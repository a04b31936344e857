#!/bin/bash
# Makes the small virtual environment that builds the wheel and tests the installs.
source "$(dirname "$0")/common.sh"
lock packaging

wanted="pip>=22.3 auditwheel>=6.1 patchelf scikit-build-core>=0.11 wheel pytest>=8 pytest-timeout"
prefix=$TOOLS/packaging
[[ -f $prefix/.made && $(<"$prefix/.made") == "$wanted" ]] && exit
scripts/packages.sh python
say "making $prefix"
python3 -m venv --clear "$prefix"
# shellcheck disable=SC2086
quietly "$prefix/bin/pip" install $wanted
echo "$wanted" >"$prefix/.made"
