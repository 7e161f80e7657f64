#!/usr/bin/env bash
# Reports on each format at a usual size and at ten times that, and compares CPU time and peak memory.
#
# Usage: scripts/bench/scaling.sh [--instructions] [SAMPLES]     the usual size; by default 50,000
#
# --instructions counts those with Valgrind instead. Unlike time, they do not depend on what fits the caches.

# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"

converter=${CONVERTER:-$ROOT/dist/converter}
measure=cost columns='CPU, ms | Growth | Peak resident, MB | Growth' rule='--:|--:|--:|--:'
if [ "${1:-}" = --instructions ]; then
    measure=instructions columns='Instructions, millions | Growth' rule='--:|--:'
    have valgrind || apt_install valgrind
    shift
fi
usual=${1:-50000}
have python3 || apt_install python3
[ -x /usr/bin/time ] || apt_install time
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

for samples in "$usual" $((10 * usual)); do
    mkdir "$work/$samples"
    python3 "$ROOT/scripts/lib/scaled_captures.py" "$work/$samples" "$samples"
    for suffix in trace.zip perfView.xml speedscope.json folded pb.gz; do
        "$converter" convert "$work/$samples/x.perf.txt" -o "$work/$samples/x.$suffix" 2>/dev/null
    done
done

# cost FILE: of three reports, the least milliseconds of CPU time and the least resident megabytes.
cost() {
    local TIMEFORMAT='%3U %3S'
    for _ in 1 2 3; do
        { time /usr/bin/time --format %M --output "$work/memory" "$converter" report "$1" >/dev/null 2>"$work/errors"; } \
            2>"$work/times" || die "report $1 failed: $(cat "$work/errors")"
        cat "$work/times" "$work/memory" | tr ',\n' '. '
        echo
    done | awk 'NR == 1 || $1 + $2 < cpu { cpu = $1 + $2 } NR == 1 || $3 < memory { memory = $3 }
        END { print 1000 * cpu, memory * 1024 / 1e6 }'
}

# instructions FILE: the millions that one report takes.
instructions() {
    valgrind --tool=cachegrind --cache-sim=no --cachegrind-out-file="$work/counts" "$converter" report "$1" \
        >/dev/null 2>"$work/errors" || die "report $1 failed: $(cat "$work/errors")"
    awk '$1 == "summary:" { print $2 / 1e6 }' "$work/counts"
}

echo "| Input | MB at $usual samples | Growth | $columns |"
echo "|---|--:|--:|$rule|"
for small in "$work/$usual"/x.*; do
    name=${small##*/}
    for file in "$small" "$work/$((10 * usual))/$name"; do
        figures=$("$measure" "$file")
        echo "$(wc -c <"$file") $figures"
    done | awk -v name="${name#x.}" 'NR == 1 { split($0, small) }
        NR == 2 {
            printf "| `%s` | %.1f | %.1f |", name, small[1] / 1e6, $1 / small[1]
            for (at = 2; at <= NF; at++) printf " %.0f | %.1f |", small[at], $at / small[at]
            print ""
        }'
done
