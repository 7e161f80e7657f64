//! Names JIT code from the perf maps and jitdumps that lie beside the capture, or where their processes left them.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use linux_perf_event_reader::{ClockId, PerfClock};
use perfbridge_replay::RawFrame;
use perfbridge_symbolizer::jit::{self, Entry, MappedCode, MappedModules};
use perfbridge_trace::{FrameId, ModuleKind, Trace};
use rustc_hash::FxHashMap;

use super::header::Header;

#[derive(Default)]
struct Process {
    code: MappedCode,
    /// The path of its jitdump, if it mapped one.
    dump: Option<String>,
    is_loaded: bool,
    /// It ran JIT code, and has neither file.
    lacks_names: bool,
    /// What each address is, unless that depends on the time.
    known: Option<FxHashMap<u64, Option<FrameId>>>,
}

pub(super) struct Generated<'a> {
    folder: Option<&'a Path>,
    /// Elsewhere, a file in `/tmp` would belong to another process with the same pid.
    is_same_machine: bool,
    /// The samples' times are on the clock that jitdumps use.
    is_monotonic: bool,
    processes: FxHashMap<u32, Process>,
    modules: MappedModules,
}

impl<'a> Generated<'a> {
    pub(super) fn new(header: &Header, capture: Option<&'a Path>, is_same_machine: bool) -> Self {
        Self {
            folder: capture.and_then(Path::parent),
            is_same_machine,
            is_monotonic: matches!(header.events[0].attributes.clock, PerfClock::ClockId(ClockId::Monotonic)),
            processes: FxHashMap::default(),
            modules: MappedModules::default(),
        }
    }

    pub(super) fn add_dump(&mut self, pid: u32, path: &str) {
        self.processes.insert(pid, Process { dump: Some(path.to_owned()), ..Process::default() });
    }

    /// The frame that `raw` stands for in process `pid`, at `time` on the records' clock.
    pub(super) fn frame(&mut self, trace: &mut Trace, pid: u32, raw: RawFrame, time: u64) -> FrameId {
        let fileless =
            trace.frame_module(raw.frame).filter(|&id| trace.modules[id].kind == ModuleKind::Opaque);
        let (Some(address), Some(module)) = (raw.address, fileless) else { return raw.frame };
        let Some(Process { code, known, lacks_names, .. }) =
            self.processes.get_mut(&pid).filter(|it| it.is_loaded)
        else {
            self.load(pid);
            return self.frame(trace, pid, raw, time);
        };
        if code.is_empty() {
            *lacks_names = *lacks_names || trace.modules[module].path == "jit";
            return raw.frame;
        }
        let mut look_up = || code.frame(trace, &mut self.modules, address.get(), time);
        let named = match known {
            Some(known) => *known.entry(address.get()).or_insert_with(look_up),
            None => look_up(),
        };
        named.unwrap_or(raw.frame)
    }

    fn load(&mut self, pid: u32) {
        let mut process = self.processes.remove(&pid).unwrap_or_default();
        // What is read before a fault is kept, and the rest stays unnamed.
        if let Some(dump) = process.dump.as_deref().and_then(|path| self.open(path)) {
            let add = |entry: Entry| {
                process.code.add(Entry { time: entry.time.filter(|_| self.is_monotonic), ..entry })
            };
            let _ = jit::read_jitdump(dump, add);
        }
        process.known = (process.code.is_empty() || !self.is_monotonic).then(FxHashMap::default);
        if let Some(map) = self.open(&format!("/tmp/perf-{pid}.map")) {
            let _ = jit::read_perf_map(map, |entry| process.code.add(entry));
        }
        self.processes.insert(pid, Process { is_loaded: true, ..process });
    }

    fn open(&self, path: &str) -> Option<BufReader<File>> {
        let beside = self.folder.zip(Path::new(path).file_name()).map(|(folder, name)| folder.join(name));
        let mut paths = beside.into_iter().chain(self.is_same_machine.then(|| PathBuf::from(path)));
        File::open(paths.find(|path| path.is_file())?).ok().map(BufReader::new)
    }

    pub(super) fn note(&self) -> Option<String> {
        let pid =
            self.processes.iter().filter(|(_, process)| process.lacks_names).map(|(pid, _)| pid).min()?;
        Some(format!(
            "JIT code has no names without its perf map. Put perf-{pid}.map beside the capture; .NET writes it to \
             /tmp when started with DOTNET_PerfMapEnabled=3. `collector collect` needs neither."
        ))
    }
}
