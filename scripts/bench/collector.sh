#!/usr/bin/env bash
# The collector's cost and quality against perf and perfcollect's steps. It takes about 20 minutes, as root.
#
# Usage: scripts/bench/collector.sh [cost|slowdown|memory]... [thread|server]
#
# BENCH_SECONDS (10), BENCH_RUNS (3), BENCH_PAIRS (20) and BENCH_PAIR_SECONDS (4) set its length.

# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"

[ "$(id -u)" = 0 ] || die "this benchmark needs root"
apt_install linux-perf time wrk zip
cd "$ROOT"
cargo build --quiet --package perfbridge-tests --bin bench-collector

# perf keeps a copy of every module and method that it meets.
PERF_BUILDID_DIR=$(mktemp --directory)
trap 'rm -rf "$PERF_BUILDID_DIR"' EXIT
PERFBRIDGE_DIST=$(dirname "${COLLECTOR:-$ROOT/dist/collector}")
export PERF_BUILDID_DIR PERFBRIDGE_DIST
# The collector may move its events to the CPUs, and is then to see no other process.
unshare --pid --mount-proc --kill-child sh -c '"$@"' sh "$TARGET/debug/bench-collector" "$@"
