#!/bin/bash
# Provides clang-format and clang-tidy 14, because other versions judge the same code otherwise.
source "$(dirname "$0")/common.sh"
lock clang

have_both() {
    have clang-format-14 && have clang-tidy-14
}

have_both || scripts/packages.sh clang-14
have_both && exit
[[ $(conda_program) ]] || die "this release has no clang-tidy-14; install micromamba or conda"
conda_install clang clang-tools=14.0.6 clang-14=14.0.6
