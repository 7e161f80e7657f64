# shellcheck shell=bash
# Tables of what a tool costs a .NET workload. Source it after common.sh, with SECONDS and RUNS as the arguments.

seconds=${1:-4}
runs=${2:-3}
collector=${COLLECTOR:-$ROOT/dist/collector}
have perf || die "perf is missing. Install Debian's linux-perf"
dotnet=$("$ROOT/scripts/dotnet.sh" 10)/dotnet
work=$(mktemp -d)
trap 'jobs -p | xargs --no-run-if-empty kill; rm -rf "$work"' EXIT

# The nanoseconds that the threads of a process have run.
cpu_time() { cat /proc/"$1"/task/*/schedstat | awk '{ sum += $1 } END { printf "%.0f", sum }'; }

# The same with its children, such as the collector's relay.
family_cpu_time() {
    local pid total=0
    for pid in "$1" $(pgrep --parent "$1"); do total=$((total + $(cpu_time "$pid"))); done
    [ "$total" -gt 0 ] && echo "$total"
}

# once APP WORKLOAD TOOL...: prints the rounds, the nanoseconds of the target's CPU, of the tool's CPU and of the
# clock, and the output's bytes.
once() {
    local dll app tool='' before start report spent elapsed tool_spent=0
    dll=$("$ROOT/scripts/build-app.sh" "$1" 10)
    # On one CPU, since waking a thread on another costs many times the switch and would hide the rest.
    coproc { exec taskset --cpu-list 0 "$dotnet" "$dll" "$2" "$seconds" --gated; }
    app=$COPROC_PID
    shift 2
    read -r _ <&"${COPROC[0]}"
    rm -f "$work"/out*
    case ${1:-} in
    collector) "$collector" collect "$work/out" --pid "$app" "${@:2}" 2>"$work/log" & ;;
    perf) perf record --quiet --no-buildid --pid "$app" --output "$work/out" "${@:2}" 2>"$work/log" & ;;
    esac
    if [ $# -gt 0 ]; then
        tool=$!
        sleep 1.5
        tool_spent=$(family_cpu_time "$tool") || die "$* failed: $(cat "$work/log")"
    fi
    before=$(cpu_time "$app") start=${EPOCHREALTIME/[.,]/}000
    echo go >&"${COPROC[1]}"
    read -r report <&"${COPROC[0]}"
    elapsed=$((${EPOCHREALTIME/[.,]/}000 - start)) spent=$(($(cpu_time "$app") - before))
    if [ -n "$tool" ]; then
        tool_spent=$(($(family_cpu_time "$tool") - tool_spent))
        kill -TERM "$tool"
        wait "$tool" || true
    fi
    kill "$app"
    wait "$app" || true
    echo "$(tr -cs 0-9 ' ' <<<"$report" | awk '{ print $1 }') $spent $tool_spent $elapsed $(cat "$work"/out* 2>/dev/null | wc -c)"
}

median() { sort -g | awk '{ values[NR] = $1 } END { print values[int((NR + 1) / 2)] }'; }

# table APP WORKLOAD UNIT UNITS_IN_A_ROUND TOOL...: a row for each tool, against the first.
table() {
    local app=$1 workload=$2 unit=$3 units=$4 index words speed cost tool size first=()
    shift 4
    rm -f "$work"/runs.*
    for _ in $(seq "$runs"); do
        for index in $(seq $#); do
            read -ra words <<<"${!index}"
            once "$app" "$workload" "${words[@]}" >>"$work/runs.$index"
        done
    done
    echo "| \`$app $workload\` under | ${unit^} a second | Speed | CPU µs for each | Ratio | Tool's CPU | MB in 10 s |"
    echo '|---|--:|--:|--:|--:|--:|--:|'
    for index in $(seq $#); do
        speed=$(awk -v n="$units" '{ print $1 * n * 1e9 / $4 }' "$work/runs.$index" | median)
        cost=$(awk -v n="$units" '{ print $2 / $1 / n / 1e3 }' "$work/runs.$index" | median)
        tool=$(awk '{ print $3 * 100 / $4 }' "$work/runs.$index" | median)
        size=$(awk '{ print $5 * 1e4 / $4 }' "$work/runs.$index" | median)
        [ "$index" = 1 ] && first=("$speed" "$cost")
        awk -v name="${!index:-nothing}" "BEGIN { printf \"| \`%s\` | %.0f | %.2f | %.2f | %.2f | %.1f%% | %.1f |\\n\", name,
            $speed, $speed / ${first[0]}, $cost, $cost / ${first[1]}, $tool, $size }"
    done
    echo
}
