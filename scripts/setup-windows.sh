#!/bin/bash
# Installs mingw-w64 and Wine, and cross-builds libsodium and cmocka from the distribution's source
# packages into $TOOLS/windows.
source "$(dirname "$0")/common.sh"
lock windows

prefix=$TOOLS/windows
work=$TOOLS/windows-sources
host=x86_64-w64-mingw32

# A private copy of apt's sources, turned into source-package entries, and private lists to go with
# it: the machine's own stay as they are, and no root is needed.
private_apt() {
    apt-get -o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts="$work/sources" \
        -o Dir::State::Lists="$work/lists" -o Dir::Cache="$work/cache" -o Acquire::Retries=3 \
        -o APT::Sandbox::User="$(id -un)" "$@"
}

# The files that name the distribution's own archive. Without package lists apt cannot tell which
# those are, and then all are taken.
source_files() {
    # shellcheck disable=SC2016 # These are apt's variables.
    apt-get indextargets --format '$(ORIGIN) $(SOURCESENTRY)' |
        sed -nE 's/^(Debian|Ubuntu) (.*):[0-9]+$/\2/p' | sort -u | grep . ||
        find /etc/apt -maxdepth 2 -name '*.list' -o -name '*.sources'
}

copy_apt_sources() {
    mkdir -p "$work"/{sources,lists/partial,cache}
    source_files | while read -r file; do
        sed -E '/^\s*deb-src\s/d; s/^\s*deb\s/deb-src /; s/^Types:.*/Types: deb-src/' "$file" \
            >"$work/sources/${file##*/}"
    done
}

build_sodium() (
    cd "$work"/libsodium-*/
    [[ -x configure ]] || quietly autoreconf -i
    quietly ./configure --host=$host --prefix="$prefix" --enable-minimal --disable-shared \
        --disable-ssp --disable-dependency-tracking CFLAGS=-O2
    quietly env -u MAKEFLAGS make -j "$JOBS" install
)

build_cmocka() {
    quietly cmake -G Ninja -S "$work"/cmocka-*/ -B "$work/build" -DCMAKE_BUILD_TYPE=Release \
        -DCMAKE_TOOLCHAIN_FILE="$PWD/cmake/mingw-w64.cmake" -DCMAKE_INSTALL_PREFIX="$prefix" \
        -DCMAKE_POLICY_VERSION_MINIMUM=3.5 -DWITH_EXAMPLES=OFF
    quietly ninja -C "$work/build" install
}

# xxHash needs no build: its header holds all of it.
describe_xxhash() {
    cp "$(pkg-config --variable=includedir libxxhash)/xxhash.h" "$prefix/include"
    cat >"$prefix/lib/pkgconfig/libxxhash.pc" <<END
Name: xxhash
Description: xxHash as a header
Version: $(pkg-config --modversion libxxhash)
Cflags: -I$prefix/include -DXXH_INLINE_ALL
END
}

scripts/packages.sh windows
[[ -f $prefix/.made ]] && exit
say "cross-building libsodium and cmocka"
rm -rf "$prefix" "$work"
copy_apt_sources
quietly private_apt update || say "not every source list could be read; going on with the others"
(cd "$work" && quietly private_apt source libsodium cmocka)
build_sodium
build_cmocka
describe_xxhash
rm -rf "$work"
touch "$prefix/.made"
