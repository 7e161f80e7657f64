//! The collector's cost and quality, against perf on the same workload in the same run.
//!
//! Usage: `bench-collector [cost|slowdown|memory]... [thread|server]`

#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

mod cost;
mod memory;
mod profiler;
mod slowdown;
mod workload;

use self::workload::Kind;

fn main() {
    let mut parts: Vec<_> = std::env::args().skip(1).collect();
    let only = parts.pop_if(|last| last == "thread" || last == "server");
    let kinds = [("thread", Kind::Shop("mix")), ("server", Kind::Server)];
    let wants = |part: &str| parts.is_empty() || parts.iter().any(|wanted| wanted == part);
    for (_, kind) in kinds.into_iter().filter(|(name, _)| only.as_ref().is_none_or(|only| only == name)) {
        if wants("cost") {
            cost::compare(kind);
        }
        if wants("slowdown") {
            slowdown::measure(kind);
        }
    }
    if wants("memory") {
        memory::measure();
    }
}

/// The number in the environment variable `name`, or `default`.
fn setting(name: &str, default: u32) -> u32 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    (values[values.len() / 2] + values[(values.len() - 1) / 2]) / 2.0
}
