#!/usr/bin/env bash
# Times converting a Windows capture to PerfView XML, against only testing its zip file.

# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"

converter=${CONVERTER:-$ROOT/dist/converter}
capture=${EXTERNAL_FIXTURES:-}/etl/net.4.5.2.x64.etl.zip
if [ ! -f "$capture" ]; then
    echo "Skipped: it needs etl/net.4.5.2.x64.etl.zip, from PerfView's test inputs, in the folder that EXTERNAL_FIXTURES names."
    exit
fi
{ have unzip && have python3; } || apt_install unzip python3
[ -x /usr/bin/time ] || apt_install time
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# measure COMMAND...: of 15 runs, the least wall and CPU milliseconds, and the most resident kilobytes.
measure() {
    local TIMEFORMAT='%3R %3U %3S'
    for _ in $(seq 15); do
        { time /usr/bin/time --format %M --output "$work/memory" "$@" >/dev/null 2>"$work/errors"; } 2>"$work/times" ||
            die "$* failed: $(cat "$work/errors")"
        cat "$work/times" "$work/memory" | tr ',\n' '. '
        echo
    done | awk 'NR == 1 || $1 < wall { wall = $1 } NR == 1 || $2 + $3 < cpu { cpu = $2 + $3 } $4 > memory { memory = $4 }
        END { print 1000 * wall, 1000 * cpu, memory }'
}

# row LABEL FIGURES
row() {
    awk -v label="$1" -v peer="$peer" \
        '{ split(peer, of); printf "| %s | %d | %.1f | %d | %.1f | %.1f |\n", label, $1, $1 / of[1], $2, $2 / of[2], $3 * 1024 / 1e6 }' <<<"$2"
}

peer=$(measure unzip -tq "$capture")
xml=$(measure "$converter" convert "$capture" -o "$work/x.perfView.xml")
zipped=$(measure "$converter" convert "$capture" -o "$work/x.perfView.xml.zip")
idle=$(measure "$converter" --version)

echo '| Command | Wall, ms | Ratio | CPU, ms | Ratio | Peak resident, MB |'
echo '|---|--:|--:|--:|--:|--:|'
row "\`unzip -t\`" "$peer"
row "\`convert\` to \`.perfView.xml\`" "$xml"
row "\`convert\` to \`.perfView.xml.zip\`" "$zipped"
row "\`converter --version\`" "$idle"

# A buffer's header has its size in the file at offset 0, and its expanded size at offset 48.
unzip -p "$capture" '*.etl' | python3 -c '
import struct, sys
log, offset, expanded = sys.stdin.buffer.read(), 0, 0
while offset < len(log):
    stored, used = struct.unpack_from("<I44xI", log, offset)
    offset, expanded = offset + stored, expanded + used
print(f"\nThe capture expands to {expanded / 1e6:.1f} MB.")'
