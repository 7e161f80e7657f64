//! CPU, memory and time to the archive beside each peer's, and the quality of the same captures.

use perfbridge_tests::{Chains, MIX_STEPS, Profile, STORE_STEPS, Stack};

use crate::profiler::{Cost, Profiler};
use crate::workload::{Kind, Workload};
use crate::{median, setting};

pub(crate) fn compare(kind: Kind) {
    let (seconds, runs) = (setting("BENCH_SECONDS", 10), setting("BENCH_RUNS", 3));
    let mut untouched = Workload::start(kind, &[]);
    // perfcollect names nothing unless the process was started for it.
    let maps = tempfile::tempdir().unwrap();
    let variables = [
        ("DOTNET_PerfMapEnabled", "1"),
        ("DOTNET_PerfMapStubGranularity", "2"),
        ("DOTNET_PerfMapJitDumpPath", maps.path().to_str().unwrap()),
        ("DOTNET_EnableWriteXorExecute", "0"),
    ];
    let mut prepared = Workload::start(kind, &variables);
    let mut costs: [Vec<Cost>; 3] = Default::default();
    for _ in 0..runs {
        costs[0].push(Profiler::Collector.run(&mut untouched, seconds));
        costs[1].push(Profiler::PerfDwarf.run(&mut untouched, seconds));
        costs[2].push(Profiler::Perfcollect.run(&mut prepared, seconds));
    }

    println!("\n### {kind}: the median of {runs} captures of {seconds} s\n");
    println!("| Profiler | CPU | Peak memory | Stop to file |\n|---|---|---|---|");
    let figures = costs.each_ref().map(|costs| {
        let of = |figure: fn(&Cost) -> f64| median(costs.iter().map(figure));
        (of(|cost| cost.cpu_seconds), of(|cost| cost.megabytes), of(|cost| cost.stop_seconds))
    });
    let names = ["collector", "`perf record --call-graph dwarf,32768`", "perfcollect's steps"];
    for (name, (cpu, memory, stop)) in names.into_iter().zip(figures) {
        println!("| {name} | {cpu:.2} s | {memory:.0} MB | {stop:.2} s |");
    }
    println!("\n- CPU against perf: 1/{:.1}", figures[1].0 / figures[0].0);
    println!("- Stop to file against perfcollect: 1/{:.1}", figures[2].2 / figures[0].2);
    quality(kind, &costs[0]);
}

fn quality(kind: Kind, costs: &[Cost]) {
    let (known, steps) = match kind {
        Kind::Shop(_) => {
            (Chains::of_mix(), MIX_STEPS.map(|step| (step, format!("Checkout.{step}("))).to_vec())
        }
        Kind::Server => {
            (Chains::of_store(), STORE_STEPS.map(|step| (step, format!("Catalog.{step}("))).to_vec())
        }
    };
    let (mut whole, mut all, mut lost, mut degraded) = (0, 0, 0, 0);
    let (mut least_named, mut furthest) = (100f64, 0f64);
    for cost in costs {
        let profile = Profile::read(cost.archive());
        let stacks: Vec<&Stack> = match kind {
            Kind::Shop(_) => profile.main_thread().collect(),
            Kind::Server => profile.stacks.iter().collect(),
        };
        whole += stacks.iter().filter(|stack| known.hold(stack)).count();
        all += stacks.len();
        let total: f64 = stacks.iter().map(|stack| stack.weight).sum();
        for (step, frame) in &steps {
            furthest =
                furthest.max((profile.inclusive(frame) * 100.0 / total - cost.clocks.share(step)).abs());
        }
        least_named = least_named.min(profile.named_managed_callers());
        let quality = profile.trace.captures.rows()[0].quality;
        (lost, degraded) = (lost + quality.lost_samples, degraded + quality.degraded_samples);
    }
    println!("- Stacks with no frame missing: {:.2}% of {all}", whole as f64 * 100.0 / all as f64);
    println!("- Managed callers named, in the worst capture: {least_named:.2}%");
    println!("- Largest error of a caller's share, in any capture: {furthest:.2} points");
    println!("- Samples lost: {lost}; walked by frame pointers alone: {degraded}");
}
