#!/usr/bin/env bash
# Type-checks the converter for Windows, macOS and arm64 Linux, and the collector for arm64 Linux, with the oldest
# Rust that the project supports. Nothing is linked or run.
#
# Usage: scripts/check-targets.sh

# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/lib/common.sh"

cd "$ROOT"
WINDOWS=x86_64-pc-windows-msvc
MACOS=aarch64-apple-darwin
ARM_LINUX=aarch64-unknown-linux-gnu

version=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' Cargo.toml)
toolchain=$CACHE/rust-$version
lock "$toolchain"
# Without their dependencies, which are a C toolchain that this machine has of its own.
conda_install "$toolchain" --no-deps {rust,rust-std-{"$(uname -m)-unknown-linux-gnu",$WINDOWS,$MACOS,$ARM_LINUX}}"=$version" ||
    die "Rust $version could not be installed from conda-forge. Is micromamba on PATH?"

# A check needs none of ring's C code, so its build script is left out, and with it the need for a cross compiler.
ring=$(sed -n '/^name = "ring"$/{n;s/^version = "\(.*\)"$/\1/p}' Cargo.lock)

# All targets of one call share the build scripts and macros, which are much of the cost.
check() {
    RUSTC=$toolchain/bin/rustc CARGO_INCREMENTAL=0 cargo check --locked --target-dir "$TARGET/other-targets" \
        --config "target.$ARM_LINUX.ring_core_${ring//./_}_.rustc-link-lib=[]" "$@"
}

check --package converter --target "$WINDOWS" --target "$MACOS"
check --package converter --package collector --target "$ARM_LINUX"
say "The converter type-checks for $WINDOWS, $MACOS and $ARM_LINUX, and the collector for $ARM_LINUX."
