#!/usr/bin/env bash
# Installs the tools that make and check symbol files.

# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"

apt_install binutils clang dwz g++ lld llvm xz-utils zstd
