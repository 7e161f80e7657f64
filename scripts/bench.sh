#!/usr/bin/env bash
# Runs the benchmarks, each against a peer in the same run, and prints their figures as Markdown.
#
# Usage: scripts/bench.sh [TOPIC]...     the names in scripts/bench; by default all
#
# Run it as root, on a machine that does nothing else. docs/performance.md gives the method.

# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/lib/common.sh"

topics=("$@")
[ $# -gt 0 ] || mapfile -t topics < <(basename --multiple --suffix .sh "$ROOT"/scripts/bench/*.sh)
for topic in "${topics[@]}"; do
    [ -x "$ROOT/scripts/bench/$topic.sh" ] || die "there is no benchmark called $topic in scripts/bench"
done

"$ROOT/scripts/build.sh" >&2
echo "$(nproc) cores of$(grep --max-count 1 'model name' /proc/cpuinfo | cut -d : -f 2), Linux $(uname -r)"
for topic in "${topics[@]}"; do
    printf '\n## %s\n' "$topic"
    "$ROOT/scripts/bench/$topic.sh"
done
