#!/bin/bash
# packages.sh GROUP...: installs those of the groups' Debian or Ubuntu packages that are missing.
source "$(dirname "$0")/common.sh"

declare -A groups
groups[build]="gcc libc6-dev make cmake ninja-build pkg-config libsodium-dev libxxhash-dev
    libsqlite3-dev libjansson-dev libmicrohttpd-dev libcurl4-openssl-dev libexpat1-dev libcmocka-dev"
groups[python]="python3 python3-venv ca-certificates"
groups[test]="${groups[build]} ${groups[python]} ocl-icd-opencl-dev pocl-opencl-icd openssl
    g++ libzstd-dev abigail-tools chromium fonts-inter"
groups[package]="${groups[build]} ${groups[python]} dpkg-dev file"
groups[install]="${groups[package]} g++ git mandoc fish zsh"
groups[windows]="${groups[build]} gcc-mingw-w64-x86-64-win32 wine wine64 dpkg-dev autoconf automake
    libtool tcl"
groups[llama]="${groups[build]} ${groups[python]} g++"
groups[llama-windows]="${groups[llama]} g++-mingw-w64-x86-64-posix"
groups[vllm]="${groups[llama]} python3-dev curl"
groups[arm]="${groups[build]} gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user"
groups[sglang]="${groups[build]} ${groups[python]} g++ python3-dev libssl-dev"
groups[clients]="${groups[build]} ${groups[python]} util-linux iproute2"
groups[fuzz]="${groups[build]} clang libclang-rt-dev"
groups[spirv]="clang-14 llvm-spirv-14"
groups[clang-14]="clang-format-14 clang-tidy-14"

# Some releases lack these: older ones ship the first inside clang, newer ones dropped LLVM 14.
# Ubuntu has Chromium only as a snap.
optional=" libclang-rt-dev chromium ${groups[spirv]} ${groups[clang-14]} "

# Another package may stand in, as pkgconf does for pkg-config and any flavour does for libcurl.
is_missing() {
    case $1 in
    pkg-config) ! have pkg-config ;;
    libcurl4-openssl-dev) ! pkg-config --exists libcurl 2>/dev/null ;;
    *) [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$1" 2>/dev/null) != installed* ]] ;;
    esac
}

is_offered() {
    [[ $(apt-cache madison "$1") ]]
}

find_missing() {
    missing=()
    for package in $wanted; do
        is_missing "$package" || continue
        [[ $optional == *" $package "* ]] && is_offered dpkg && ! is_offered "$package" && continue
        missing+=("$package")
    done
}

apt_get() {
    quietly "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get -o DPkg::Lock::Timeout=600 -o Acquire::Retries=3 "$@"
}

wanted=$(for group; do echo "${groups[$group]:?no such group}"; done | xargs -n 1 | sort -u | xargs)
if ! have apt-get; then
    say "this is not Debian or Ubuntu; going on as if it had the likes of: $wanted"
    exit
fi

find_missing
((${#missing[@]})) || exit 0
lock packages
find_missing
((${#missing[@]})) || exit 0

as_root=()
if ((EUID)); then
    have sudo || die "there is no sudo; as root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
fi
say "installing system packages: ${missing[*]}"
apt_get update || say "not every package list could be updated; going on with those at hand"
find_missing
((${#missing[@]} == 0)) || apt_get install -y --no-install-recommends "${missing[@]}"
