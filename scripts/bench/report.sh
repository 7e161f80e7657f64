#!/usr/bin/env bash
# Times a regrouped report over a million samples, against loading them.

# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
# shellcheck source=scripts/lib/large-capture.sh
source "$ROOT/scripts/lib/large-capture.sh"

converter=${CONVERTER:-$ROOT/dist/converter}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
large_capture "$work/large.perfView.xml"
"$converter" convert "$work/large.perfView.xml" -o "$work/large.trace.zip" 2>/dev/null

# fastest STATUS FLAG...: the least milliseconds of five reports, each of which must end with STATUS.
fastest() {
    local expected=$1 start status
    shift
    for _ in 1 2 3 4 5; do
        start=$(date +%s%N) status=0
        "$converter" report "$@" >/dev/null 2>"$work/errors" || status=$?
        [ "$status" = "$expected" ] || die "report $* ended with $status: $(cat "$work/errors")"
        echo $((($(date +%s%N) - start) / 1000000))
    done | sort -n | sed -n 1p
}

echo '| Input | Flags | Whole report, ms | Reading alone, ms | Ratio | Reading and naming, ms | Ratio |'
echo '|---|---|--:|--:|--:|--:|--:|'
for input in large.trace.zip large.perfView.xml; do
    # A view that the capture lacks is refused once it is read, and a process once its stacks are named too.
    reading=$(fastest 1 "$work/$input" --view none)
    naming=$(fastest 1 "$work/$input" --process none)
    for flags in '--group modules' '--group just-my-code --fold-percent 1' "--group {%}!=>\$1 --fold Find1"; do
        read -ra arguments <<<"$flags"
        whole=$(fastest 0 "$work/$input" "${arguments[@]}")
        awk -v row="| \`${input#large}\` | \`$flags\`" -v whole="$whole" -v reading="$reading" -v naming="$naming" \
            'BEGIN { printf "%s | %d | %d | %.2f | %d | %.2f |\n", row, whole, reading, whole / reading, naming, whole / naming }'
    done
done
