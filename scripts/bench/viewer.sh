#!/usr/bin/env bash
# Times the viewer's repaints in headless Chromium, against the analysis alone, and its scrolling.

# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
# shellcheck source=scripts/lib/large-capture.sh
source "$ROOT/scripts/lib/large-capture.sh"

"$ROOT/scripts/needs/viewer.sh"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
large_capture "$work/large.perfView.xml"

cargo run --quiet --manifest-path "$ROOT/tests/kit/Cargo.toml" --example viewer_speed -- \
    "${CONVERTER:-$ROOT/dist/converter}" "$work/large.perfView.xml"
