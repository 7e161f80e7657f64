#!/usr/bin/env bash
# Installs the other runtimes whose frames the collector names, sudo, and a load generator.

# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"

have sudo || apt_install sudo
have wrk || apt_install wrk
have node || apt_install nodejs
have javac || apt_install default-jdk-headless
# The first version that writes a perf map. A version manager's shim may stand on PATH without working.
if ! "$CACHE/bin/python3.12" --version >/dev/null 2>&1 && conda_install "$CACHE/python3.12" python=3.12; then
    mkdir -p "$CACHE/bin"
    ln -sf "$CACHE/python3.12/bin/python3.12" "$CACHE/bin/python3.12"
fi
