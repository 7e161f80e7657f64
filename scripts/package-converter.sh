#!/usr/bin/env bash
# Zips a converter that was built for Windows or macOS with its documents, and prints the zip's path. It runs on Linux.
#
# Usage: scripts/package-converter.sh TARGET PROGRAM [FOLDER]     by default dist/packages

# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/lib/common.sh"
# shellcheck source=scripts/lib/packages.sh
source "$ROOT/scripts/lib/packages.sh"

[ $# -ge 2 ] || die "usage: package-converter.sh TARGET PROGRAM [FOLDER]"
name=perfbridge-converter-$VERSION-$1

stage_documents "$STAGE/$name" "$1" converter
install "$2" "$STAGE/$name"
(cd "$STAGE" && zip --quiet --recurse-paths "$name.zip" "$name")
deliver "$STAGE/$name.zip" "${3:-$ROOT/dist/packages}"
