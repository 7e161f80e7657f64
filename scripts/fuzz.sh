#!/usr/bin/env bash
# Fuzzes the parsers with libFuzzer, one after another, each from the seeds that its mutation test makes.
#
# Usage: scripts/fuzz.sh [SECONDS [PARSER...]]      by default each parser of tests/parsers, for 60 seconds
#
# It needs a C++ compiler, and installs cargo-fuzz if that is missing. Inputs that reach new code stay in
# target/fuzz/corpus for the next run, and those that show a fault in target/fuzz/faults. A fault is a panic,
# an overflow, 20 seconds on one input, or 2 GB of memory.

# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/lib/common.sh"

cd "$ROOT"
seconds=${1:-60}
parsers=("${@:2}")
work=$TARGET/fuzz

have cargo-fuzz || cargo install --root "$CACHE" cargo-fuzz
cargo test -p perfbridge-parsers --test parsers -- --exact "${parsers[@]}"
[ ${#parsers[@]} -gt 0 ] || mapfile -t parsers < <(find "$TARGET/tmp/seeds" -mindepth 1 -type d -printf '%f\n' | sort)

# The same versions of the dependencies as the product has.
cp Cargo.lock tests/fuzz/
failed=()
for parser in "${parsers[@]}"; do
    mkdir -p "$work/corpus/$parser" "$work/faults"
    # The parsers are safe Rust, in which a sanitizer finds nothing.
    PERFBRIDGE_FUZZ=$parser cargo fuzz run --fuzz-dir tests/fuzz --target-dir "$work" --sanitizer none parsers \
        "$work/corpus/$parser" "$TARGET/tmp/seeds/$parser" -- -max_total_time="$seconds" -timeout=20 \
        -dict=tests/fuzz/extremes.dict \
        -rss_limit_mb=2048 -verbosity=0 -print_final_stats=1 -artifact_prefix="$work/faults/$parser-" ||
        failed+=("$parser")
done
[ ${#failed[@]} = 0 ] || die "faults in: ${failed[*]}. The inputs are in $work/faults"
