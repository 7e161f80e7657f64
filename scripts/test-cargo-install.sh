#!/usr/bin/env bash
# Installs this checkout's last commit with `cargo install --git`, and runs the main job with what it installed.
# It needs root. It is not part of scripts/test.sh, because it compiles the workspace once more: a minute of CPU.
#
# Usage: scripts/test-cargo-install.sh

# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/lib/common.sh"

prefix=$(mktemp -d)
trap 'rm -rf "$prefix"' EXIT

# The dependencies are those that scripts/build.sh has compiled. The rest is left unoptimized, which saves minutes.
options=(--locked --root "$prefix" --target-dir "$TARGET")
for manifest in "$ROOT"/{collector,converter,crates/*}/Cargo.toml; do
    options+=(--config "profile.release.package.$(sed -n '2s/^name = //p' "$manifest").opt-level=0")
done
(cd "$prefix" && cargo install "${options[@]}" --git "file://$ROOT" collector converter)

cd "$ROOT"
CI=true PERFBRIDGE_DIST=$prefix/bin cargo test --package perfbridge-tests --test e2e -- \
    --exact installing::the_programs_alone_run_the_main_job
