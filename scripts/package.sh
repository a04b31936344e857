#!/bin/bash
# Builds the wheel, and from the finished builds the Debian package and the zip for Windows, into dist/.
source "$(dirname "$0")/common.sh"
PATH=$TOOLS/packaging/bin:$PATH
umask 022
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# The libraries that do TLS stay the system's, so that they get its fixes and its certificates.
from_the_system=(--exclude 'libcurl*.so.4' --exclude 'libgnutls.so.*')

# add_common_licences FOLDER: the full texts that the notices there refer to.
add_common_licences() {
    local common
    for common in /usr/share/common-licenses/*; do
        if grep -qrwF "$common" "$1"; then
            cp -L "$common" "$1"
        fi
    done
}

# add_licences UNPACKED_WHEEL: each bundled library's licence, and where its source is.
add_licences() {
    local licences library path package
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
    add_common_licences "$licences"
}

add_windows_licences() {
    cp "$TOOLS"/windows/licences/*.txt "$1"
    rm -f "$1/cmocka.txt"
    cp /usr/share/doc/mingw-w64-common/copyright "$1/mingw-w64.txt"
    add_common_licences "$1"
    cat >"$1/README.txt" <<END
These libraries were built from the source packages of $(. /etc/os-release && echo "$PRETTY_NAME"),
which \`apt-get source\` fetches. libmicrohttpd is a DLL of its own, and may be replaced.

$(grep -v ^cmocka= "$TOOLS/windows/versions")
END
}

make_wheel() {
    CMAKE_BUILD_PARALLEL_LEVEL=$JOBS quietly pip wheel . --no-deps --no-build-isolation \
        --config-settings=build-dir="$BUILD/wheel" -w "$work/plain"
    quietly auditwheel repair "${from_the_system[@]}" -w "$work/bundled" "$work"/plain/*.whl
    quietly wheel unpack -d "$work/unpacked" "$work"/bundled/*.whl
    add_licences "$work"/unpacked/*
    quietly wheel pack -d "$work" "$work"/unpacked/*
}

# The static libraries stay out: they would need the cross-built ones that they were made with.
make_zip() {
    local name whole=$work/installed
    name=$(sed -nE 's/.*define KVSTOW_VERSION "(.*)"/kvstow-\1-windows-x64/p' include/kvstow/status.h)
    quietly cmake --install "$BUILD/windows" --prefix "$whole" --strip
    mkdir -p "$work/$name"/{lib,licences}
    mv "$whole"/{bin,include,share/doc/kvstow/*} "$work/$name"
    mv "$whole"/lib/*.dll.a "$work/$name/lib"
    cp "$TOOLS"/windows/bin/libmicrohttpd*.dll "$work/$name/bin"
    add_windows_licences "$work/$name/licences"
    (cd "$work" && cmake -E tar cf "$name.zip" --format=zip "$name")
}

quietly cpack --config "$BUILD/CPackConfig.cmake" -B "$work"
make_wheel
make_zip
mkdir -p dist
rm -f dist/kvstow_*.deb dist/kvstow-*.{whl,zip}
mv "$work"/*.{deb,whl,zip} dist
ls dist/*
