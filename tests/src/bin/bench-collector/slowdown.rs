//! How much less work one process gets done while it is sampled.

use crate::profiler::Profiler;
use crate::setting;
use crate::workload::{Kind, Workload};

const SECONDS: u32 = 2;

pub(crate) fn measure(kind: Kind) {
    let pairs = setting("BENCH_PAIRS", 20);
    let mut workload = Workload::start(kind, &[]);
    let pair = |index: u32| {
        // The order alternates, so that a machine that drifts favours neither.
        let before = index.is_multiple_of(2).then(|| workload.work(SECONDS));
        let sampled = Profiler::Collector.run(&mut workload, SECONDS).clocks;
        100.0 * (1.0 - sampled.1 / before.unwrap_or_else(|| workload.work(SECONDS)).1)
    };
    let slowdowns: Vec<f64> = (0..pairs).map(pair).collect();
    let count = f64::from(pairs);
    let mean = slowdowns.iter().sum::<f64>() / count;
    let variance = slowdowns.iter().map(|slowdown| (slowdown - mean).powi(2)).sum::<f64>() / (count - 1.0);
    let error = 2.0 * (variance / count).sqrt();
    println!("\n- Slowdown of {kind}: {mean:.1}% ± {error:.1}, from {pairs} pairs of {SECONDS} s");
}
