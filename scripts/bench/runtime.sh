#!/usr/bin/env bash
# What runtime events, the runtime's sampler and the flight recorder cost a .NET process. It needs root and perf.
#
# Usage: scripts/bench/runtime.sh [SECONDS [RUNS]]

# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
# shellcheck source=scripts/lib/costs.sh
source "$ROOT/scripts/lib/costs.sh"

# growth FLAG...: a row of the collector's memory and the spool's size, while threads, processes and methods come and go.
growth() {
    local app tool row=''
    coproc { exec "$dotnet" "$("$ROOT/scripts/build-app.sh" Night 10)"; }
    app=$COPROC_PID
    read -r _ <&"${COPROC[0]}"
    "$collector" collect "$work/out" --pid "$app" --provider Night-Flood "$@" 2>"$work/log" &
    tool=$!
    sleep 1.5
    echo churn >&"${COPROC[1]}"
    for _ in 1 2 3; do
        sleep $((seconds * 5))
        row+=" $(ps -o rss= "$tool" | awk '{ printf "%.1f", $1 / 1024 }') / $(du --summarize --block-size M "$work/out.trace.spool" | cut -dM -f1) |"
    done
    kill -KILL "$tool" "$app"
    wait "$tool" "$app" 2>/dev/null || true
    rm -rf "$work"/out*
    echo "| \`collector --provider Night-Flood${*:+ $*}\` |$row"
}

events='collector --runtime-events'
table Shop mix rounds 1 '' 'perf -F 1000 --call-graph dwarf,32768' collector 'collector --sampler runtime' \
    "$events "{gc,jit,alloc,exceptions,contention,counters} 'collector --keep-last 2' \
    'collector --stop-on gc-pause>1min --stop-on exception=Never --stop-on request>1min'

echo "| Memory / spool in MB, under \`Night churn\` | $((seconds * 5)) s | $((seconds * 10)) s | $((seconds * 15)) s |"
echo '|---|--:|--:|--:|'
growth
growth --keep-last 2
