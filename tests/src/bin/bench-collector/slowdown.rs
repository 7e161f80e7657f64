//! How much slower one process is while it is sampled.

use perfbridge_tests::Clocks;

use crate::profiler::Profiler;
use crate::workload::{Kind, Workload};
use crate::{median, setting};

const SECONDS: u32 = 1;

pub(crate) fn measure(kind: Kind) {
    let pairs = setting("BENCH_PAIRS", 40);
    let mut workload = Workload::start(kind, &[]);
    let time_for_a_round = |clocks: Clocks| clocks.0["QuickRound"];
    let pair = |index: u32| {
        // The order alternates, so that a machine that drifts favours neither.
        let before = index.is_multiple_of(2).then(|| workload.work(SECONDS));
        let sampled = Profiler::Collector.run(&mut workload, SECONDS).clocks;
        let alone = before.unwrap_or_else(|| workload.work(SECONDS));
        100.0 * (time_for_a_round(sampled) / time_for_a_round(alone) - 1.0)
    };
    let mut slowdowns: Vec<f64> = (0..pairs).map(pair).collect();
    slowdowns.sort_by(f64::total_cmp);
    // The true median lies between these two ranks 19 times in 20.
    let rank = (f64::from(pairs) / 2.0 - f64::from(pairs).sqrt()).max(0.0) as usize;
    let (low, high) = (slowdowns[rank], slowdowns[slowdowns.len() - 1 - rank]);
    let middle = median(slowdowns);
    println!(
        "\n- Slowdown of {kind}: {middle:.1}% ({low:.1} to {high:.1}), from {pairs} pairs of {SECONDS} s"
    );
}
