//! How much slower one process is while it is sampled, and how much of that is the kernel's share.

use crate::profiler::Profiler;
use crate::workload::{Kind, Workload};
use crate::{median, setting};

pub(crate) fn measure(kind: Kind) {
    let (pairs, seconds) = (setting("BENCH_PAIRS", 20), setting("BENCH_PAIR_SECONDS", 4));
    let mut workload = Workload::start(kind, &[]);
    let mut profilers = [Profiler::Collector, Profiler::KernelAlone].map(|profiler| (profiler, Vec::new()));
    for _ in 0..pairs {
        // The run without a profiler lies between the two, which change places so that drift favours neither.
        let first = profilers[0].0.run(&mut workload, seconds).clocks;
        let alone = workload.work(seconds);
        let last = profilers[1].0.run(&mut workload, seconds).clocks;
        for ((_, slowdowns), sampled) in profilers.iter_mut().zip([first, last]) {
            slowdowns.push(100.0 * (sampled.0["QuickRound"] / alone.0["QuickRound"] - 1.0));
        }
        profilers.reverse();
    }
    println!("\nSlowdown of {kind}, from {pairs} pairs of {seconds} s:\n");
    for (profiler, mut slowdowns) in profilers {
        slowdowns.sort_by(f64::total_cmp);
        // The true median lies between these two ranks 19 times in 20.
        let rank = (f64::from(pairs) / 2.0 - f64::from(pairs).sqrt()).max(0.0) as usize;
        let (low, high) = (slowdowns[rank], slowdowns[slowdowns.len() - 1 - rank]);
        println!("- {profiler:?}: {:.1}% ({low:.1} to {high:.1})", median(slowdowns));
    }
}
