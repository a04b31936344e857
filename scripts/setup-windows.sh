#!/bin/bash
# Installs mingw-w64 and Wine, and cross-builds the libraries that kvstow needs into $TOOLS/windows,
# from the distribution's source packages. Each is built with no more than kvstow uses. Most are
# static, since a DLL could clash with one of the same name in the engine's process.
source "$(dirname "$0")/common.sh"
lock windows

prefix=$TOOLS/windows
work=$TOOLS/windows-sources
host=x86_64-w64-mingw32
toolchain=$PWD/cmake/mingw-w64.cmake
# Debian 12's.
pins=(libsodium=1.0.18-1+deb12u1 cmocka=1.1.5-2.1 sqlite3=3.40.1-2+deb12u2 curl=7.88.1-10+deb12u15
    expat=2.5.0-1+deb12u2 jansson=2.14-2 libmicrohttpd=0.9.75-6 tre=0.8.0-7 xxhash=0.8.1-1)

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

# fetch_source NAME=VERSION: an archive drops a version once it has a successor, and other releases
# never had it. A mirror may also list a security update whose source it lacks.
fetch_source() (
    cd "$work"
    private_apt source "$1" &>/dev/null && exit
    say "warning: the archive has no source of $1; taking its current one"
    private_apt source "${1%=*}" &>/dev/null ||
        quietly private_apt source "${1%=*}/$(source /etc/os-release && echo "$VERSION_CODENAME")"
)

# with_cmake FOLDER OPTION...
with_cmake() {
    quietly cmake -G Ninja -S "$1" -B "$1/cross" -DCMAKE_BUILD_TYPE=Release \
        -DCMAKE_C_FLAGS_RELEASE="-O1 -DNDEBUG" -DCMAKE_POLICY_VERSION_MINIMUM=3.5 \
        -DCMAKE_TOOLCHAIN_FILE="$toolchain" -DCMAKE_INSTALL_PREFIX="$prefix" "${@:2}"
    quietly ninja -j "$JOBS" -C "$1/cross" install
}

with_configure() {
    [[ -x configure ]] || quietly autoreconf -i
    quietly ./configure --host=$host --prefix="$prefix" --disable-dependency-tracking "$@"
    quietly env -u MAKEFLAGS make -j "$JOBS" install
}

# describe MODULE VERSION CFLAGS LIBS
describe() {
    printf 'Name: %s\nDescription: %s for Windows\nVersion: %s\nCflags: %s\nLibs: %s\n' "$1" "$1" "$2" \
        "-I$prefix/include $3" "-L$prefix/lib $4" >"$prefix/lib/pkgconfig/$1.pc"
}

build_libsodium() {
    with_configure --enable-minimal --disable-shared --disable-ssp CFLAGS=-O2
}

build_cmocka() {
    with_cmake . -DWITH_EXAMPLES=OFF
}

build_jansson() {
    with_cmake . -DJANSSON_{BUILD_DOCS,EXAMPLES}=OFF -DJANSSON_WITHOUT_TESTS=ON
}

build_expat() {
    with_cmake expat -DEXPAT_{BUILD_{TOOLS,EXAMPLES,TESTS,DOCS},SHARED_LIBS,DTD}=OFF
}

# TLS is that of Windows, with the system's certificates. curl ships its settings for Windows, and
# with its one large header compiled ahead it builds in a fraction of the time of its own scripts.
build_curl() {
    local compile=("$host-gcc" -O1 -w -I. -I../include -D{BUILDING_LIBCURL,CURL_STATICLIB,NDEBUG}
        -D{HTTP_ONLY,USE_SCHANNEL,USE_WINDOWS_SSPI,USE_IPV6,UNICODE,_UNICODE,_WIN32_WINNT=0x0A00}
        -DCURL_DISABLE_{ALTSVC,COOKIES,DOH,HSTS,NETRC})
    cp -r include/curl "$prefix/include"
    describe libcurl "$(sed -nE 's/^#define LIBCURL_VERSION "([0-9.]+).*/\1/p' include/curl/curlver.h)" \
        -DCURL_STATICLIB "-lcurl -lws2_32 -lcrypt32 -lbcrypt -lsecur32 -liphlpapi"
    (
        cd lib
        "${compile[@]}" curl_setup.h
        find . -name '*.c' | xargs -P "$JOBS" -I{} "${compile[@]}" -include curl_setup.h -c {} -o {}.o
        find . -name '*.c.o' -exec $host-ar qcs "$prefix/lib/libcurl.a" {} +
    )
}

# A DLL, which users may replace, as its licence asks. Only the program loads it.
build_libmicrohttpd() {
    with_configure --disable-{static,doc,examples,tools,curl,https,bauth,dauth,postprocessor,nls} \
        CFLAGS=-O1 LDFLAGS=-static-libgcc
}

build_tre() {
    with_configure --enable-static --disable-{shared,agrep,approx,nls,wchar} CFLAGS=-O1
}

build_sqlite3() {
    quietly env -u MAKEFLAGS make -f Makefile.linux-gcc TOP=. sqlite3.c
    quietly $host-gcc -O1 -c sqlite3.c -DSQLITE_OMIT_{DEPRECATED,JSON,LOAD_EXTENSION,WAL}
    $host-ar rcs "$prefix/lib/libsqlite3.a" sqlite3.o
    cp sqlite3.h "$prefix/include"
    describe sqlite3 "$(<VERSION)" "" -lsqlite3
}

# Its header holds all of it.
build_xxhash() {
    cp xxhash.h "$prefix/include"
    describe libxxhash "$(dpkg-parsechangelog -S Version | cut -d - -f 1)" -DXXH_INLINE_ALL ""
}

scripts/packages.sh windows
[[ -f $prefix/.made && $(<"$prefix/.made") == "${pins[*]}" ]] && exit
say "cross-building ${pins[*]}"
rm -rf "$prefix" "$work"
mkdir -p "$prefix"/{include,lib/pkgconfig,licences}
copy_apt_sources
quietly private_apt update || say "not every source list could be read; going on with the others"
for pin in "${pins[@]}"; do
    fetch_source "$pin"
    (
        library=${pin%=*}
        cd "$work/$library"-*/
        "build_$library"
        cp debian/copyright "$prefix/licences/$library.txt"
        echo "$library=$(dpkg-parsechangelog -S Version)" >>"$prefix/versions"
    )
done
rm -rf "$work"
echo "${pins[*]}" >"$prefix/.made"
