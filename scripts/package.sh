#!/bin/bash
# Builds the Debian package, from the finished build, and the wheel into dist/.
source "$(dirname "$0")/common.sh"
PATH=$TOOLS/packaging/bin:$PATH
umask 022
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# The libraries that do TLS stay the system's, so that they get its fixes and its certificates.
from_the_system=(--exclude 'libcurl*.so.4' --exclude 'libgnutls.so.*')

# add_licences UNPACKED_WHEEL: each bundled library's licence, and where its source is.
add_licences() {
    local licences library path package common
    licences=$(echo "$1"/*.dist-info)/licenses
    for library in "$1"/kvstow.libs/*; do
        path=$(ldd "$BUILD/kvstow" | awk -v name="$(basename "$library")" \
            'BEGIN { sub(/-[0-9a-f]+[.]so.*/, ".so", name) } index($1, name) == 1 { print $3 }')
        package=$(dpkg-query -S "*/$(basename "$(realpath "$path")")" | sed -n '1s/: .*//p')
        {
            dpkg-query -W -f 'Built from the source package ${source:Package} ${source:Version}' "$package"
            echo " of $(. /etc/os-release && echo "$PRETTY_NAME"), which \`apt-get source\` fetches."
            echo "The library is a separate file in kvstow.libs, and may be replaced."$'\n'
            cat "/usr/share/doc/${package%:*}/copyright"
        } >"$licences/${package%:*}.txt"
    done
    for common in /usr/share/common-licenses/*; do
        if grep -qrwF "$common" "$licences"; then
            cp -L "$common" "$licences"
        fi
    done
}

make_wheel() {
    CMAKE_BUILD_PARALLEL_LEVEL=$JOBS quietly pip wheel . --no-deps --no-build-isolation \
        --config-settings=build-dir="$BUILD/wheel" -w "$work/plain"
    quietly auditwheel repair "${from_the_system[@]}" -w "$work/bundled" "$work"/plain/*.whl
    quietly wheel unpack -d "$work/unpacked" "$work"/bundled/*.whl
    add_licences "$work"/unpacked/*
    quietly wheel pack -d "$work" "$work"/unpacked/*
}

quietly cpack --config "$BUILD/CPackConfig.cmake" -B "$work"
make_wheel
mkdir -p dist
rm -f dist/kvstow_*.deb dist/kvstow-*.whl
mv "$work"/*.deb "$work"/*.whl dist
ls dist/*
