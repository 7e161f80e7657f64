//! Applies records in time order.

mod lifetimes;
mod roster;
mod samples;
mod upkeep;
mod waiting;

use std::collections::VecDeque;
use std::ops::Range;

use perfbridge_symbolizer::SharedFile;
use perfbridge_trace::{Capture, ModuleId, ProcessId, Quality, ThreadId, Tier, Trace};
use perfbridge_unwind::Architecture;
use rustc_hash::FxHashMap;

pub use self::waiting::Awaited;
use self::waiting::Queued;
use crate::address_space::SiteFrame;
use crate::images::Images;
use crate::process::LiveProcess;
use crate::rows::SpareRows;
use crate::sites::Explorer;
use crate::{Machine, Mapping, RawSample, Record, RecordKind, StackTop, Task};

/// What is the same for every record.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// The processor.
    pub architecture: Architecture,
    /// The capture's start, on the records' clock.
    pub origin: u64,
    /// The kernel's `_text`. Without it kernel addresses cannot be named, and are dropped.
    pub kernel_text: Option<u64>,
    /// `kernel.perf_event_max_stack`.
    pub max_chain: usize,
}

/// Something that the replay's owner may want to act on. Rows of modules and frames are only appended, until
/// [`Replay::renew_tables`].
pub enum Change {
    /// This row was added or edited.
    Process(ProcessId),
    /// This row was added or edited.
    Thread(ThreadId),
    /// This module was added, and this is its file.
    ModuleOpened(ModuleId, SharedFile),
    /// The process with this pid has the .NET runtime.
    LoadedDotnet(u32),
    /// The process with this pid has mapped memory for generated code, and shows no other sign of being .NET.
    MappedGeneratedCode(u32),
    /// The process with this pid announced a jitdump, by mapping it.
    MappedJitDump(u32, Mapping),
    /// The process with this pid was sampled, for the first time, in code that no file holds.
    RanGeneratedCode(u32),
    /// A thread's stack was found to end here, so nothing above need be copied.
    StackTop(StackTop),
}

/// The state of a machine's processes, as far as the records have come.
pub struct Replay {
    /// The tables that the samples refer to. Samples themselves come from [`Replay::next_sample`].
    pub trace: Trace,
    /// What has changed since this was last emptied.
    pub changes: Vec<Change>,
    /// Samples that have been walked, for their memory to be used again. There are never many.
    #[allow(clippy::vec_box, reason = "a record holds its sample in a box")]
    pub spent: Vec<Box<RawSample>>,
    settings: Settings,
    processes: FxHashMap<u32, LiveProcess>,
    /// Threads that have ended, and when. They are kept a while, since a thread is still sampled as it exits.
    ended: VecDeque<(u64, Task)>,
    /// When records were last lost. A process not checked since may have changed unseen.
    last_loss: Option<u64>,
    spare: SpareRows,
    images: Images,
    kernel: Option<ModuleId>,
    scratch: Vec<SiteFrame>,
    queue: VecDeque<Queued>,
    waiting_bytes: usize,
}

impl Replay {
    /// A replay of a machine of which nothing is known yet.
    pub fn new(capture: Capture, settings: Settings) -> Self {
        Self {
            trace: Trace::new(capture),
            changes: Vec::new(),
            spent: Vec::new(),
            settings,
            processes: FxHashMap::default(),
            ended: VecDeque::new(),
            last_loss: None,
            spare: SpareRows::default(),
            images: Images::default(),
            kernel: None,
            scratch: Vec::new(),
            queue: VecDeque::new(),
            waiting_bytes: 0,
        }
    }

    /// Records start to flow at `origin`. What was discovered before may have changed since, unseen.
    pub fn begin(&mut self, origin: u64) {
        self.settings.origin = origin;
        self.processes.values_mut().for_each(|process| process.checked = None);
    }

    /// Applies the next record.
    pub fn apply(&mut self, record: Record, machine: &mut dyn Machine) {
        let now = record.time.saturating_sub(self.settings.origin);
        self.forget_ended(now, machine);
        match record.kind {
            RecordKind::Sample(_) if !record.task.is_visible() => self.quality().foreign_samples += 1,
            RecordKind::Sample(raw) => {
                self.sample(now, (record.event, record.task, record.cpu), raw, machine)
            }
            RecordKind::Map(pid, mapping) if Task { pid, tid: pid }.is_visible() => {
                self.map(now, pid, mapping, machine)
            }
            RecordKind::Rename(task, name) if task.is_visible() => self.rename(now, task, name, machine),
            RecordKind::Exec(task, name) if task.is_visible() => self.exec(now, task, name, machine),
            RecordKind::Fork { parent, child } if child.is_visible() => {
                self.fork(now, parent, child, machine)
            }
            RecordKind::Exit(task) => self.exit(now, task),
            RecordKind::Lost(count) => {
                self.quality().lost_samples = self.quality().lost_samples.saturating_add(count);
                self.last_loss = Some(now);
            }
            RecordKind::Throttled => self.quality().throttled += 1,
            _ => {}
        }
    }

    /// The capture's counts of what fell short.
    pub fn quality(&mut self) -> &mut Quality {
        &mut self.trace.captures[Trace::only_capture()].quality
    }

    /// The pids of the processes that are known and have not ended.
    pub fn live_pids(&self) -> impl Iterator<Item = u32> {
        self.processes.iter().filter(|(_, process)| process.facts.end.is_none()).map(|(&pid, _)| pid)
    }

    /// The row of the process that has `pid` now, added if it has none yet.
    pub fn process_row(&mut self, pid: u32) -> Option<ProcessId> {
        Some(self.processes.get_mut(&pid)?.row(&mut self.trace, &mut self.spare, &mut self.changes))
    }

    /// Notes which version of .NET the process runs.
    pub fn set_runtime(&mut self, process: ProcessId, version: String) {
        self.trace.processes[process].runtime = Some(version);
        self.changes.push(Change::Process(process));
    }

    /// Whether [`assemblies`](Self::assemblies) has more to say than at the last call.
    pub fn has_gained_assemblies(&mut self, process: ProcessId, machine: &mut dyn Machine) -> bool {
        if !self.live(process).is_some_and(|live| std::mem::take(&mut live.space.has_new_mappings)) {
            return false;
        }
        let count = self.assemblies(process, machine).len();
        self.live(process)
            .is_some_and(|live| std::mem::replace(&mut live.space.assembly_count, count) != count)
    }

    /// Says which methods [`add_method`](Self::add_method) has yet to be told of. A sample in unknown JIT code
    /// waits for them.
    pub fn expect_methods(&mut self, process: ProcessId, awaited: Awaited) {
        if let Some(live) = self.live(process) {
            live.space.expect(awaited);
        }
    }

    /// Whether [`expect_methods`](Self::expect_methods) was called for the process.
    pub fn expects_methods(&mut self, process: ProcessId) -> bool {
        self.live(process).is_some_and(|live| live.space.awaited().is_some())
    }

    /// A managed method was compiled to `range`. Its prolog tells how to leave its frames.
    pub fn add_method(&mut self, process: ProcessId, range: Range<u64>, tier: Option<Tier>) {
        if let Some(live) = self.live(process).filter(|_| !range.is_empty()) {
            live.space.add_method(range, matches!(tier, Some(Tier::ReadyToRun | Tier::PreJit)));
        }
    }

    /// Whether callers were found in code that neither a file nor a reported method explains.
    pub fn has_unexplained_code(&mut self, process: ProcessId) -> bool {
        self.live(process).is_some_and(|live| live.space.has_unexplained_code)
    }

    /// Where the process has its assemblies' precompiled code: the addresses, the module, and the address within
    /// that of the first. It may just have ended.
    pub fn assemblies(
        &mut self,
        process: ProcessId,
        machine: &mut dyn Machine,
    ) -> Vec<(Range<u64>, ModuleId, u64)> {
        let Some((&pid, live)) = self.processes.iter_mut().find(|(_, live)| live.row == Some(process)) else {
            return Vec::new();
        };
        let Self { images, trace, changes, .. } = self;
        let architecture = self.settings.architecture;
        Explorer { pid, time: 0, architecture, space: &mut live.space, images, trace, changes, machine }
            .assemblies()
    }

    fn live(&mut self, process: ProcessId) -> Option<&mut LiveProcess> {
        let pid = self.trace.processes.get(process)?.pid?;
        self.processes.get_mut(&pid).filter(|live| live.row == Some(process))
    }
}
