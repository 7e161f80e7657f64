# shellcheck shell=bash
# What every script shares. Source it; it runs nothing.

set -euo pipefail

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
CACHE=${PERFBRIDGE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/perfbridge}
TARGET=${CARGO_TARGET_DIR:-$ROOT/target}
export ROOT CACHE TARGET

say() { printf '%s\n' "$*" >&2; }
die() { say "error: $*"; exit 1; }
have() { command -v "$1" >/dev/null 2>&1; }

# Runs a command as root, through sudo if need be.
as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Holds a lock until the script ends, so that parallel tests install or build a thing once.
lock() {
    mkdir -p "$(dirname "$1")"
    exec 9>"$1.lock"
    flock 9
}

# conda_install FOLDER PACKAGE...: installs from conda-forge, whole or not at all.
conda_install() {
    local folder=$1
    shift
    [ -e "$folder/.complete" ] && return
    have micromamba || return 1
    say "Installing $* into $folder"
    rm -rf "$folder"
    micromamba create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge "$@" >&2 || return 1
    touch "$folder/.complete"
}
