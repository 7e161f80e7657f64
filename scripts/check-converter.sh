#!/usr/bin/env bash
# Checks that a converter works on this system, with nothing but bash: on Windows and macOS the tests cannot run,
# since they make their captures with Linux tools.
#
# Usage: scripts/check-converter.sh PROGRAM

# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/lib/common.sh"

converter=$(cd "$(dirname "${1:?usage: check-converter.sh PROGRAM}")" && pwd)/$(basename "$1")
work=$(mktemp -d)
trap 'cd /; rm -rf "$work"' EXIT
cd "$work"

printf '%s\n' 'Shop!Main();Shop!Price() 30' 'Shop!Main();Shop!Tax() 10' >"the capture.folded"
for suffix in trace.zip perfView.xml.zip speedscope.json; do
    "$converter" convert "the capture.folded" -o "copy.$suffix"
    "$converter" report "copy.$suffix" --csv >rows.csv
    grep -q '^Shop!Price(),30[.,]' rows.csv || die "Price() has not 30 samples in copy.$suffix: $(cat rows.csv)"
done
"$converter" convert copy.trace.zip -o copy.svg
grep -q 'Shop!Tax()' copy.svg || die "Tax() is not in the flame graph"
say "$("$converter" --version) converts and reports on $(uname -sm)."
