//! Sizes the rings to the sampling rate and to the memory that may be locked.

use anyhow::{Result, bail};
use nix::errno::Errno;

use super::attributes::{self, Abilities};
use super::{Plan, refusal};
use crate::cli::Size;
use crate::sys::{Observed, PerfEvent, Ring};

/// A record without its stack copy, with a long chain.
const BASE_RECORD_SIZE: u64 = 600;

/// How long the reader may be kept from a CPU before records are lost.
const SLACK: u64 = 120_000_000;

/// The two records of each switch in that time, at 150,000 switches a second.
const SWITCH_RECORDS_SIZE: u64 = 2 << 20;

pub(super) const LOCKED_MEMORY_CURE: &str =
    "Allow more locked memory: `--cap-add IPC_LOCK` in Docker, or a higher `ulimit -l`.";

fn record_size(plan: Plan) -> u64 {
    u64::from(plan.stack_size) + BASE_RECORD_SIZE
}

pub(super) fn wanted_size(plan: Plan) -> usize {
    let events = 1 + u64::from(plan.page_faults) + 4 * u64::from(plan.hw_events);
    let switches = if plan.thread_time { SWITCH_RECORDS_SIZE } else { 0 };
    let by_rate = (record_size(plan) * (SLACK / plan.period) * events)
        .max(switches)
        .clamp(512 << 10, 16 << 20) as usize;
    plan.ring_size.unwrap_or(by_rate).max(procfs::page_size() as usize).next_power_of_two()
}

/// Whether a ring of `size` bytes is worth filling with stack copies.
pub(super) fn holds_copies(size: usize, plan: Plan) -> bool {
    plan.stack_size == 0 || size as u64 >= 3 * record_size(plan)
}

/// A ring for each entry of `cpus`, and their size: the wanted one, halved until the kernel grants them all.
pub(super) fn map(cpus: &[u16], plan: Plan, abilities: Abilities) -> Result<(Vec<Ring>, usize)> {
    let mut size = wanted_size(plan);
    loop {
        let attributes = attributes::ring_owner((size / 4) as u32, abilities);
        let owners = cpus.iter().map(|&cpu| PerfEvent::open(attributes, Observed::Thread(0), cpu));
        let owners = owners.collect::<Result<Vec<_>, _>>().map_err(refusal::explain)?;
        match owners.into_iter().map(|owner| Ring::map(owner, size)).collect() {
            Ok(rings) => return Ok((rings, size)),
            Err(Errno::EPERM | Errno::ENOMEM) if size as u64 > procfs::page_size() => size /= 2,
            Err(error) => {
                bail!("cannot map the kernel's sample buffers: {}. {LOCKED_MEMORY_CURE}", error.desc())
            }
        }
    }
}

pub(super) fn cure_for_losses(size: usize, plan: Plan) -> String {
    let cure = if size < wanted_size(plan) {
        LOCKED_MEMORY_CURE
    } else {
        "Raise --buffer-size, or lower --frequency or --stack-size."
    };
    format!("The buffers of {} for each CPU could not hold every sample. {cure}", Size(size as u64))
}
