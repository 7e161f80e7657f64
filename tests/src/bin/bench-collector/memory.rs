//! Whether the collector's memory grows with the capture's length, the threads or the methods.

use perfbridge_tests::Profile;

use crate::profiler::Profiler;
use crate::setting;
use crate::workload::{Kind, Workload};

pub(crate) fn measure() {
    let short = setting("BENCH_SECONDS", 10);
    println!(
        "\n### The collector's peak memory\n\n| Workload | {short} s | {} s | Samples lost |\n|---|---|---|---|",
        short * 10
    );
    for (name, label) in
        [("mix", "One busy thread"), ("threads", "500 threads"), ("methods", "100,000 JIT-compiled methods")]
    {
        let mut workload = Workload::start(Kind::Shop(name), &[]);
        let costs = [short, short * 10].map(|seconds| Profiler::Collector.run(&mut workload, seconds));
        let lost = costs
            .iter()
            .map(|cost| Profile::read(cost.archive()).trace.captures.rows()[0].quality.lost_samples);
        println!(
            "| {label} | {:.0} MB | {:.0} MB | {} |",
            costs[0].megabytes,
            costs[1].megabytes,
            lost.sum::<u64>()
        );
    }
}
