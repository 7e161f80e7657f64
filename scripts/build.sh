#!/usr/bin/env bash
# Builds dist/collector, one static file, and dist/converter.
#
# Usage: scripts/build.sh [collector|converter]

# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/lib/common.sh"

have cargo || die "cargo is missing. Install Rust 1.94 or later: https://rustup.rs"
cd "$ROOT"
mkdir -p dist

# Renamed into place, because the old one may be running.
publish() {
    cmp --silent "$TARGET/release/$1" "dist/$1" && return
    cp "$TARGET/release/$1" "dist/.$1.$$"
    mv "dist/.$1.$$" "dist/$1"
}

case ${1:-both} in
collector | converter | both) ;;
*) die "usage: build.sh [collector|converter]" ;;
esac

if [ "${1:-}" != converter ]; then
    # Only the last crate needs the flag, so both programs share the libraries that they have in common.
    cargo rustc --release --package collector --bin collector -- -C target-feature=+crt-static
    publish collector
fi
if [ "${1:-}" != collector ]; then
    cargo build --release --package converter
    publish converter
fi
