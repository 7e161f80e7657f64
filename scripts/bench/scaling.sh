#!/usr/bin/env bash
# Reports on each format at a usual size and at ten times that, and compares CPU time and peak memory.
#
# Usage: scripts/bench/scaling.sh [SAMPLES]     the usual size; by default 50,000

# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"

converter=${CONVERTER:-$ROOT/dist/converter}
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

# measure FILE: its bytes, and of three reports the least CPU seconds and the least resident kilobytes.
measure() {
    local TIMEFORMAT='%3U %3S'
    for _ in 1 2 3; do
        { time /usr/bin/time --format %M --output "$work/memory" "$converter" report "$1" >/dev/null 2>"$work/errors"; } \
            2>"$work/times" || die "report $1 failed: $(cat "$work/errors")"
        cat "$work/times" "$work/memory" | tr ',\n' '. '
        echo
    done | awk -v bytes="$(wc -c <"$1")" 'NR == 1 || $1 + $2 < cpu { cpu = $1 + $2 } NR == 1 || $3 < memory { memory = $3 }
        END { print bytes, cpu, memory }'
}

echo "| Input | MB at $usual samples | Growth | CPU, ms | Growth | Peak resident, MB | Growth |"
echo '|---|--:|--:|--:|--:|--:|--:|'
for small in "$work/$usual"/x.*; do
    name=${small##*/}
    figures="$(measure "$small") $(measure "$work/$((10 * usual))/$name")"
    awk -v name="${name#x.}" '{ printf "| `%s` | %.1f | %.1f | %d | %.1f | %.0f | %.1f |\n",
        name, $1 / 1e6, $4 / $1, 1000 * $2, $5 / $2, $3 * 1024 / 1e6, $6 / $3 }' <<<"$figures"
done
