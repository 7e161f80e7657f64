#!/usr/bin/env bash
# What each mode costs a .NET process, beside perf recording the same events. It needs root and perf.
#
# Usage: scripts/bench/modes.sh [SECONDS [RUNS]]
#
# Each figure is the median of the runs. A workload's CPU time for a round, which holds what the kernel does for
# the profiler on its threads, varies less with other load than its speed does.

# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"

# In a storm of switches the collector samples each CPU, and should see only what is started here.
[ $$ = 1 ] || exec unshare --pid --fork --kill-child --mount-proc bash "$0" "$@"

# shellcheck source=scripts/lib/costs.sh
source "$ROOT/scripts/lib/costs.sh"

records='perf -e dummy --switch-events'
table Shop mix rounds 1 '' collector 'collector --thread-time' 'collector --page-faults' 'collector --hw-events'
table Waits switches switches 10000 "$records" '' collector 'collector --thread-time' 'perf -e cs -c 1 -g --switch-events'
table Waits crowd switches 10000 "$records" '' collector 'collector --thread-time'
table Waits faults faults 4000 '' collector 'collector --page-faults' 'perf -e page-faults -F 1000 --call-graph dwarf,32768'
