//! Opens the perf events, and keeps their records flowing.

mod attributes;
mod drain;
mod duplicates;
mod overload;
mod refusal;
mod rings;
mod trial;

use std::process::{Child, Command};

use anyhow::{Context, Result};
use nix::errno::Errno;
use perfbridge_replay::{Record, RecordKind};
use rustc_hash::{FxHashMap, FxHashSet};

use self::attributes::Abilities;
pub(crate) use self::drain::{Batch, Drain};
use self::duplicates::Duplicates;
use self::overload::Overload;
use crate::machine::cgroup::Cgroup;
use crate::machine::proc;
use crate::sys::{Attributes, Observed, PerfEvent};

/// What to sample, and how much of it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Plan {
    /// Nanoseconds of CPU time between samples.
    pub(crate) period: u64,
    /// Bytes of stack to copy; zero to rely on frame pointers.
    pub(crate) stack_size: u32,
    /// Bytes of ring for each CPU, if the user chose.
    pub(crate) ring_size: Option<usize>,
    pub(crate) thread_time: bool,
    pub(crate) page_faults: bool,
    pub(crate) hw_events: bool,
}

/// Whom to sample.
#[derive(Clone, Debug)]
pub(crate) enum Scope {
    /// Whatever runs on each CPU.
    Everything,
    /// These processes, with the threads and children that they start.
    Processes(Vec<u32>),
    /// Whatever runs in this cgroup on each CPU.
    Cgroup(Cgroup),
}

/// What a record's event id stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Source {
    cpu: u16,
    /// It was opened to replace an event whose samples were too large to keep up with.
    is_fallback: bool,
}

pub(crate) struct Sampler {
    plan: Plan,
    abilities: Abilities,
    /// Each CPU with the event that owns its ring. Those belong to the collector, so no target takes them along.
    ring_owners: Vec<(u16, PerfEvent)>,
    ring_size: usize,
    events: Vec<PerfEvent>,
    sources: FxHashMap<u64, Source>,
    duplicates: Duplicates,
    overload: Overload,
    has_fallen_back: bool,
    lost_by_closed_events: u64,
}

impl Sampler {
    /// Maps the rings and starts draining them. Nothing is sampled yet.
    pub(crate) fn new(plan: Plan) -> Result<(Self, Drain)> {
        let cpus = proc::online_cpus();
        let abilities = Abilities::probe(cpus[0]).map_err(refusal::explain)?;
        let (rings, ring_size) = rings::map(&cpus, plan, abilities)?;
        let owners = rings.iter().map(|ring| ring.event().try_clone()).collect::<Result<Vec<_>, _>>();
        let owners = owners.map_err(|_| refusal::explain(Errno::EMFILE))?;
        let sampler = Self {
            plan,
            abilities,
            ring_size,
            events: Vec::new(),
            sources: FxHashMap::default(),
            duplicates: Duplicates::default(),
            overload: Overload::new(cpus.len()),
            has_fallen_back: !rings::holds_copies(ring_size, plan),
            lost_by_closed_events: 0,
            ring_owners: cpus.into_iter().zip(owners).collect(),
        };
        Ok((sampler, Drain::start(rings)?))
    }

    /// Opens events for `scope`, which stay off until [`enable`](Self::enable).
    pub(crate) fn observe(&mut self, scope: &Scope) -> Result<()> {
        match scope {
            Scope::Everything => self.open(self.attributes(), Observed::Everyone).map_err(refusal::explain),
            Scope::Cgroup(cgroup) => self
                .open(self.attributes(), Observed::Cgroup(cgroup.descriptor()))
                .map_err(refusal::explain_for_cgroup),
            Scope::Processes(pids) => pids.iter().try_for_each(|&pid| {
                self.observe_process(pid)
                    .map_err(refusal::explain)
                    .with_context(|| format!("cannot sample process {pid}"))
            }),
        }
    }

    /// A new thread inherits its creator's events, but only if they were open by then: so list the threads
    /// until none is new. One that gets events both ways is sorted out by [`Duplicates`].
    fn observe_process(&mut self, pid: u32) -> Result<(), Errno> {
        const MAX_ROUNDS: usize = 5;
        let mut attributes = self.attributes();
        attributes.set_inherit(1);
        let mut seen = FxHashSet::default();
        for _ in 0..MAX_ROUNDS {
            let new: Vec<u32> = proc::threads(pid).into_iter().filter(|&tid| seen.insert(tid)).collect();
            if new.is_empty() {
                break;
            }
            for tid in new {
                match self.open(attributes, Observed::Thread(tid)) {
                    Ok(()) | Err(Errno::ESRCH) => {}
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(())
    }

    /// Starts `command`, sampled from its first instruction.
    ///
    /// It inherits events from a thread made for the purpose, and the kernel switches them on at `exec`. So it
    /// never waits for the collector, and no other child of the collector is sampled.
    pub(crate) fn launch(&mut self, command: &mut Command) -> Result<std::io::Result<Child>> {
        let mut attributes = self.attributes();
        attributes.set_inherit(1);
        attributes.set_enable_on_exec(1);
        let spawn = || {
            self.open(attributes, Observed::Thread(nix::unistd::gettid().as_raw().cast_unsigned()))?;
            Ok(command.spawn())
        };
        let result = std::thread::scope(|scope| scope.spawn(spawn).join());
        result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map_err(refusal::explain)
    }

    fn attributes(&self) -> Attributes {
        let stack_size = if self.has_fallen_back { 0 } else { self.plan.stack_size };
        attributes::cpu_clock(self.plan.period, stack_size, self.abilities)
    }

    fn open(&mut self, attributes: Attributes, observed: Observed) -> Result<(), Errno> {
        for (cpu, owner) in &self.ring_owners {
            let event = PerfEvent::open(attributes, observed, *cpu)?;
            event.write_to(owner)?;
            self.sources.insert(event.id()?, Source { cpu: *cpu, is_fallback: self.has_fallen_back });
            self.events.push(event);
        }
        Ok(())
    }

    pub(crate) fn enable(&self) -> Result<()> {
        self.events.iter().try_for_each(PerfEvent::enable).context("cannot start the perf events")
    }

    /// Stops sampling, and returns the kernel's own count of lost records where it keeps one. That includes
    /// losses at the very end, which no later record reports.
    pub(crate) fn disable(&mut self) -> u64 {
        let events = std::mem::take(&mut self.events);
        self.close(events);
        self.lost_by_closed_events
    }

    fn close(&mut self, events: Vec<PerfEvent>) {
        for event in &events {
            // Closing stops it just as well, only later.
            let _ = event.disable();
        }
        self.lost_by_closed_events += events.iter().filter_map(|event| event.lost().ok()).sum::<u64>();
    }

    /// Whether `record` should be used, rather than being a second copy.
    pub(crate) fn accepts(&mut self, record: &Record) -> bool {
        self.overload.observe(record);
        let is_per_event = !matches!(record.kind, RecordKind::Lost(_));
        let source = self.sources.get(&record.event).filter(|_| is_per_event);
        source.is_none_or(|&source| self.duplicates.is_first_copy(record, source))
    }

    /// Whether the samples of `event` lack the stack copy that was asked for.
    pub(crate) fn is_fallback(&self, event: u64) -> bool {
        self.sources.get(&event).is_some_and(|source| source.is_fallback)
    }

    /// Whether samples keep getting lost, and smaller ones would help.
    pub(crate) fn should_fall_back(&self) -> bool {
        self.overload.is_sustained()
            && self.plan.stack_size > 0
            && !self.has_fallen_back
            && !self.events.is_empty()
    }

    /// Replaces the events by ones that copy no stack, whose records are a thirtieth of the size.
    pub(crate) fn fall_back(&mut self, scope: &Scope) -> Result<()> {
        self.has_fallen_back = true;
        let old = std::mem::take(&mut self.events);
        if self.observe(scope).is_err() {
            // Without descriptors for both sets, losing some samples beats losing all.
            self.events = old;
            return Ok(());
        }
        self.close(old);
        self.enable()
    }

    /// What a reader should know of the way that the samples were taken.
    pub(crate) fn notes(&self, lost: u64) -> Vec<String> {
        let kernel = (!self.abilities.samples_kernel).then(|| {
            "Time in the kernel was not sampled. Run the collector as root, or set kernel.perf_event_paranoid to 1.".to_owned()
        });
        let losses =
            (lost > 0 || self.has_fallen_back).then(|| rings::cure_for_losses(self.ring_size, self.plan));
        kernel.into_iter().chain(losses).collect()
    }

    pub(crate) fn cpu_count(&self) -> usize {
        self.ring_owners.len()
    }
}
