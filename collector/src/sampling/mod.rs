//! Owns the perf events, and keeps their records flowing.

mod attributes;
mod counted;
mod drain;
mod duplicates;
mod opening;
mod overload;
mod pace;
mod refusal;
mod rings;
mod stack_tops;
mod strain;
mod switches;
mod trial;
mod widening;

use anyhow::{Context, Result};
use crossbeam_channel::Sender;
use nix::errno::Errno;
use perfbridge_replay::{Record, RecordKind, StackTop, Switch};
use perfbridge_trace::{Unit, ViewKind};
use rustc_hash::FxHashMap;

use self::attributes::Abilities;
use self::counted::Counted;
pub(crate) use self::drain::{Batch, Drain};
use self::duplicates::Duplicates;
use self::overload::Overload;
use self::strain::{Gauge, Strain};
use self::switches::SwitchStacks;
use self::widening::Widened;
use crate::machine::cgroup::Cgroup;
use crate::machine::proc;
use crate::sys::PerfEvent;

/// Places among the [`Sampler::views`].
pub(crate) const CPU_VIEW: u64 = 0;
pub(crate) const THREAD_TIME_VIEW: u64 = 1;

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

impl Plan {
    fn frequency(self) -> u64 {
        1_000_000_000 / self.period
    }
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
    view: u64,
    /// It was opened to replace an event whose samples were too large to keep up with.
    is_fallback: bool,
    /// It was opened on a CPU, to replace the events of threads.
    is_widened: bool,
}

/// A sampler's events, set aside while others are opened in their place.
struct Events {
    samples: Vec<PerfEvent>,
    switch_stacks: Vec<PerfEvent>,
}

pub(crate) struct Sampler {
    plan: Plan,
    abilities: Abilities,
    /// Each CPU with the event that owns its ring. Those belong to the collector, so no target takes them along.
    ring_owners: Vec<(u16, PerfEvent)>,
    ring_size: usize,
    events: Vec<PerfEvent>,
    counted: Vec<Counted>,
    /// Which of the counted events this machine lacks.
    counted_note: Option<String>,
    switch_stacks: Option<SwitchStacks>,
    /// While the events are on threads, and have been no strain.
    gauge: Option<Gauge>,
    strain: Option<Strain>,
    widened: Option<Widened>,
    /// Where the drain learns whose stacks it need not copy.
    stack_tops: Sender<StackTop>,
    sources: FxHashMap<u64, Source>,
    duplicates: Duplicates,
    overload: Overload,
    has_fallen_back: bool,
    has_tried_to_fall_back: bool,
    lost_by_closed_events: u64,
}

impl Sampler {
    /// Maps the rings and starts draining them. Nothing is sampled yet.
    pub(crate) fn new(plan: Plan) -> Result<(Self, Drain)> {
        let cpus = proc::online_cpus();
        let abilities = Abilities::probe(cpus[0]).map_err(refusal::explain)?;
        let (counted, counted_note) = counted::available(plan, abilities, cpus[0]);
        let plan = Plan { hw_events: counted.len() > usize::from(plan.page_faults), ..plan };
        // A switch happens in the kernel, so only who may sample that gets its stack.
        let has_switch_stacks = plan.thread_time && abilities.samples_kernel;
        let (rings, ring_size) =
            rings::map(&cpus.repeat(1 + usize::from(has_switch_stacks)), plan, abilities)?;
        let owners = rings.iter().map(|ring| ring.event().try_clone()).collect::<Result<Vec<_>, _>>();
        let mut owners = owners.map_err(|_| refusal::explain(Errno::EMFILE))?;
        let drain = Drain::start(rings, cpus.len(), switches::allowance(plan, cpus.len()))?;
        let sampler = Self {
            abilities,
            ring_size,
            counted,
            counted_note,
            switch_stacks: has_switch_stacks.then(|| SwitchStacks::new(owners.split_off(cpus.len()), plan)),
            overload: Overload::new(cpus.len()),
            has_fallen_back: !rings::holds_copies(ring_size, plan),
            ring_owners: cpus.into_iter().zip(owners).collect(),
            ..Self::without_cpus(plan, &drain)
        };
        Ok((sampler, drain))
    }

    /// One that opens no event, and so needs no permission. Its batches are all empty.
    pub(crate) fn idle(plan: Plan) -> Result<(Self, Drain)> {
        let drain = Drain::start(Vec::new(), 0, switches::allowance(plan, 0))?;
        Ok((Self::without_cpus(plan, &drain), drain))
    }

    fn without_cpus(plan: Plan, drain: &Drain) -> Self {
        Self {
            plan,
            abilities: Abilities::ALL,
            ring_owners: Vec::new(),
            ring_size: 0,
            events: Vec::new(),
            counted: Vec::new(),
            counted_note: None,
            switch_stacks: None,
            gauge: None,
            strain: None,
            widened: None,
            stack_tops: drain.stack_tops(),
            sources: FxHashMap::default(),
            duplicates: Duplicates::default(),
            overload: Overload::new(0),
            has_fallen_back: false,
            has_tried_to_fall_back: false,
            lost_by_closed_events: 0,
        }
    }

    /// What the samples measure. [`accept`](Self::accept) gives each its place in this list.
    pub(crate) fn views(&self) -> impl Iterator<Item = (ViewKind, Unit)> {
        let timed = [Some(ViewKind::Cpu), self.plan.thread_time.then_some(ViewKind::ThreadTime)];
        let counted = self.counted.iter().map(|counted| (counted.view.clone(), Unit::Events));
        timed.into_iter().flatten().map(|view| (view, Unit::Nanoseconds)).chain(counted)
    }

    pub(crate) fn enable(&self) -> Result<()> {
        let mut all = self.events.iter().chain(self.switch_stacks.iter().flat_map(|stacks| &stacks.events));
        all.try_for_each(PerfEvent::enable).context("cannot start the perf events")
    }

    /// Stops sampling, and returns the kernel's own count of lost records where it keeps one. That includes
    /// losses at the very end, which no later record reports.
    pub(crate) fn disable(&mut self) -> u64 {
        let events = self.take_events();
        self.close(events.samples);
        self.lost_by_closed_events
    }

    fn take_events(&mut self) -> Events {
        let switch_stacks = self.switch_stacks.as_mut().map(|stacks| std::mem::take(&mut stacks.events));
        Events { samples: std::mem::take(&mut self.events), switch_stacks: switch_stacks.unwrap_or_default() }
    }

    fn restore_events(&mut self, events: Events) {
        self.events = events.samples;
        if let Some(stacks) = &mut self.switch_stacks {
            stacks.events = events.switch_stacks;
        }
    }

    fn close(&mut self, events: Vec<PerfEvent>) {
        for event in &events {
            // Closing stops it just as well, only later.
            let _ = event.disable();
        }
        self.lost_by_closed_events += events.iter().filter_map(|event| event.lost().ok()).sum::<u64>();
    }

    /// `None` if `record` is a second copy, or not of a target. Otherwise its event is now its place among the
    /// [`views`](Self::views), and the result says whether it is a sample without the stack copy that was asked for.
    pub(crate) fn accept(&mut self, record: &mut Record) -> Option<bool> {
        self.overload.observe(record);
        let is_sample = matches!(record.kind, RecordKind::Sample(_));
        if is_sample && record.event == switches::EVENT {
            record.event = THREAD_TIME_VIEW;
            return self.is_wanted(record).then_some(self.has_fallen_back);
        }
        let is_per_event = !matches!(record.kind, RecordKind::Lost(_));
        let Some(&source) = self.sources.get(&record.event).filter(|_| is_per_event) else {
            return (!is_sample).then_some(false);
        };
        let is_in_charge =
            self.widened.as_ref().is_some_and(|widened| widened.is_in_charge(record)) == source.is_widened;
        (is_in_charge && (source.is_widened || self.duplicates.is_first_copy(record, source)))
            .then_some(())?;
        if let (Some(stacks), RecordKind::Switch(switch)) = (&mut self.switch_stacks, &record.kind) {
            stacks.pace.switches += u64::from(*switch != Switch::In);
        }
        if let Some(gauge) = self.gauge.as_mut().filter(|_| source.view == CPU_VIEW) {
            gauge.observe(record);
        }
        record.event = source.view;
        self.is_wanted(record).then_some(is_sample && source.is_fallback)
    }

    fn is_wanted(&mut self, record: &Record) -> bool {
        let is_wanted = self.widened.as_mut().is_none_or(|widened| widened.admits(record));
        if !is_wanted && matches!(&record.kind, RecordKind::Sample(sample) if !sample.stack.is_empty()) {
            // After the last record nobody listens.
            let _ = self.stack_tops.send(StackTop::unwanted(record.task.tid, record.time));
        }
        is_wanted
    }

    /// Fits the events to the load. `scope` is whom they observe by now. Says whether records may have been missed.
    pub(crate) fn adapt(&mut self, now: u64, scope: impl Fn() -> Scope) -> Result<bool> {
        self.pace_switch_stacks(now, &scope);
        self.widen_if_strained(&scope);
        let smaller_samples_would_help =
            self.plan.stack_size > 0 && !self.has_fallen_back && !self.has_tried_to_fall_back;
        let is_overloaded =
            self.overload.is_sustained() && smaller_samples_would_help && !self.events.is_empty();
        if is_overloaded {
            self.fall_back(&scope())?;
        }
        Ok(is_overloaded)
    }

    /// Replaces the events by ones that copy no stack, whose records are a thirtieth of the size.
    fn fall_back(&mut self, scope: &Scope) -> Result<()> {
        (self.has_fallen_back, self.has_tried_to_fall_back) = (true, true);
        let old = self.take_events();
        if self.observe(scope).is_err() {
            // Without descriptors for both sets, losing some samples beats losing all.
            self.has_fallen_back = false;
            self.restore_events(old);
            return Ok(());
        }
        drop(old.switch_stacks);
        self.close(old.samples);
        self.enable()
    }

    /// What a reader should know of the way that the samples were taken.
    pub(crate) fn notes(&self, lost: u64) -> Vec<String> {
        let kernel = (!self.abilities.samples_kernel).then(|| {
            "Time in the kernel was not sampled. Run the collector as root, or set kernel.perf_event_paranoid to 1.".to_owned()
        });
        let losses =
            (lost > 0 || self.has_fallen_back).then(|| rings::cure_for_losses(self.ring_size, self.plan));
        let switches = self.switch_stacks.as_ref().and_then(SwitchStacks::note);
        let widened = self.widening_note();
        [kernel, losses, switches, widened, self.counted_note.clone()].into_iter().flatten().collect()
    }
}
