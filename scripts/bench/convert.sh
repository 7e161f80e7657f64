#!/usr/bin/env bash
# Times perf script text to folded stacks against inferno, and an archive to zipped XML against deflating alone.

# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
# shellcheck source=scripts/lib/large-capture.sh
source "$ROOT/scripts/lib/large-capture.sh"

converter=${CONVERTER:-$ROOT/dist/converter}
inferno=$CACHE/inferno/bin/inferno-collapse-perf
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

apt_install linux-perf python3 time
[ -x "$inferno" ] ||
    cargo install --quiet --locked inferno --version 0.12.8 --bin inferno-collapse-perf --root "$CACHE/inferno" >&2

# The C# compiler at work, with all of its code compiled at run time so that perf can name it.
record_compiler() {
    local sdk assembly references=()
    sdk=$("$ROOT/scripts/dotnet.sh" 10)
    for assembly in "$sdk"/shared/Microsoft.NETCore.App/10.*/*.dll; do references+=("-reference:$assembly"); done
    as_root env DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 DOTNET_PerfMapEnabled=3 DOTNET_EnableWriteXorExecute=0 \
        DOTNET_ReadyToRun=0 DOTNET_TieredCompilation=0 \
        perf record --quiet --no-buildid-cache -e cpu-clock -F 14000 -g -o "$work/perf.data" \
        "$sdk/dotnet" "$sdk"/sdk/10.*/Roslyn/bincore/csc.dll -nologo -noconfig -optimize -unsafe -nullable:enable \
        "-out:$work/Shop.dll" "${references[@]}" "$ROOT"/tests/apps/Shop/*.cs >&2
    as_root perf script -i "$work/perf.data" -F +pid --no-inline
}

# fastest COMMAND...: the seconds, CPU seconds and peak MB of the quickest of five runs. The output is discarded.
fastest() {
    local start
    for _ in 1 2 3 4 5; do
        start=$(date +%s%N)
        command time -o "$work/usage" -f '%U %S %M' "$@" >/dev/null 2>"$work/errors" || die "$*: $(cat "$work/errors")"
        awk -v time=$(($(date +%s%N) - start)) '{ printf "%.3f %.2f %d\n", time / 1e9, $1 + $2, $3 / 1024 }' "$work/usage"
    done | sort -n | sed -n 1p
}

# row LABEL REFERENCE_SECONDS FIGURES
row() {
    awk -v label="$1" -v reference="$2" \
        '{ printf "| %s | %.2f | %.2f | %d | %.2f |\n", label, $1, $2, $3, $1 / reference }' <<<"$3"
}

megabytes() { echo $(($(wc -c <"$1") / 1000000)); }

text=$work/perf.txt
record_compiler >"$text"
to_folded=("$converter" convert "$text" -o - --format folded)
distinct=$(python3 "$ROOT/scripts/lib/same-stacks.py" <("${to_folded[@]}" 2>/dev/null) <("$inferno" "$text"))
[ "$distinct" -ge 50000 ] || die "the recording has only $distinct distinct stacks"

ours=$(fastest "${to_folded[@]}")
echo "| $(megabytes "$text") MB of perf script text, $distinct distinct stacks | Seconds | CPU seconds | Peak MB | Time, to ours |"
echo '|---|--:|--:|--:|--:|'
row 'converter, to folded stacks' "${ours%% *}" "$ours"
row 'inferno-collapse-perf' "${ours%% *}" "$(fastest "$inferno" "$text")"
row 'wc -l' "${ours%% *}" "$(fastest wc -l "$text")"
rm "$text"

archive=$work/large.trace.zip xml=$work/large.perfView.xml
large_capture "$xml"
"$converter" convert "$xml" -o "$archive" 2>/dev/null
"$converter" convert "$archive" -o "$xml" 2>/dev/null
zipped=$(fastest "$converter" convert "$archive" -o - --format perfview)
plain=$(fastest "$converter" convert "$archive" -o - --format perfview-xml)
# Our deflate is faster than gzip's, and so the harder mark. It costs the CPU time that zipping adds.
deflate=$(awk '{ print $2 - $5 }' <<<"$zipped $plain")
echo
echo "| An archive of a million samples, $(megabytes "$xml") MB as XML | Seconds | CPU seconds | Peak MB | Time, to $deflate s of our deflate alone |"
echo '|---|--:|--:|--:|--:|'
row 'converter, to zipped XML' "$deflate" "$zipped"
row 'converter, to plain XML' "$deflate" "$plain"
row 'gzip -2 of the XML' "$deflate" "$(fastest gzip -2 --stdout "$xml")"
