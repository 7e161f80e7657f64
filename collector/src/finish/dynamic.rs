//! Names the frames that no file names, from what runtimes reported, by address and time.
//!
//! The samples are read first, so that of all the methods in the streams only the sampled ones are kept.

use std::collections::BTreeMap;
use std::io::{self, BufReader};

use perfbridge_clr::{ClrEvent, ManagedCode, describe_process};
use perfbridge_replay::RawFrame;
use perfbridge_symbolizer::jit::{Entry, MappedCode, MappedModules, read_jitdump, read_perf_map};
use perfbridge_trace::{Frame, FrameId, ModuleKind, ProcessId, Trace};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{MAX_NOTES, streams};
use crate::spool::{self, MappedAssembly, Restored, Spool, Spooled, Stream, StreamKind};

/// A stream that was cut off may lack the methods of its last moments, this long.
const UNFLUSHED: u64 = 250_000_000;

pub(super) struct DynamicCode {
    processes: FxHashMap<ProcessId, ProcessCode>,
    mapped_modules: MappedModules,
}

#[derive(Default)]
struct ProcessCode {
    managed: ManagedCode,
    mapped: MappedCode,
    assemblies: Vec<MappedAssembly>,
    /// The capture's start on the clock of the process's streams.
    origin: u64,
    /// Every method that existed before some moment has been listed.
    has_listing: bool,
    has_failed_listing: bool,
    has_cut_stream: bool,
    lost_events: u64,
    /// How many frames in generated code there were, and how many of them stay unnamed.
    frames: (u64, u64),
}

impl DynamicCode {
    pub(super) fn read(spool: &Spool, restored: &mut Restored) -> io::Result<Self> {
        let Restored { trace, origin, window, streams, recordings, assemblies, .. } = restored;
        let mut wanted = BTreeMap::<ProcessId, FxHashSet<u64>>::new();
        spool::for_each_sample(spool, window, trace, |trace, sample, frames, shared| {
            let addresses = frames[shared..].iter().filter_map(|raw| unnamed_address(trace, raw));
            wanted.entry(trace.threads[sample.thread].process).or_default().extend(addresses);
            Ok(())
        })?;
        for stream in streams.iter().filter(|stream| recordings.contains_key(&stream.file)) {
            let mut addresses = FxHashSet::default();
            let outline = streams::read(spool, stream, |event, _| {
                addresses.extend(event.stack.iter().map(|address| address.saturating_sub(1)));
            })?;
            if outline.header.is_some() {
                wanted.entry(stream.process).or_default().extend(addresses);
            }
        }

        let mut streams_of = FxHashMap::<_, Vec<_>>::default();
        streams.iter().for_each(|stream| streams_of.entry(stream.process).or_default().push(stream));
        let mut processes = FxHashMap::default();
        for (process, addresses) in wanted {
            let mut addresses = Vec::from_iter(addresses);
            addresses.sort_unstable();
            let mut code =
                ProcessCode { managed: ManagedCode::only_at(addresses.clone()), ..ProcessCode::default() };
            for stream in streams_of.remove(&process).unwrap_or_default() {
                code.origin = origin.saturating_add_signed(stream.clock_offset);
                code.read(spool, stream, &addresses, trace)?;
            }
            processes.insert(process, code);
        }
        for (process, mut mapped) in assemblies.drain(..) {
            mapped.retain(|&(_, module, _)| trace.modules.get(module).is_some());
            processes.entry(process).and_modify(|code| code.assemblies = mapped);
        }
        Ok(Self { processes, mapped_modules: MappedModules::default() })
    }

    /// Whether no process has a sample or an event.
    pub(super) fn is_empty(&self) -> bool {
        self.processes.is_empty()
    }

    /// The frame at an address in a runtime's own stack. `time` is on the runtime's clock.
    pub(super) fn managed_frame(
        &mut self,
        trace: &mut Trace,
        process: ProcessId,
        address: u64,
        time: u64,
    ) -> FrameId {
        let code = self.processes.entry(process).or_default();
        let named = code.managed.frame(trace, address, time).or_else(|| {
            let (range, module, first) =
                code.assemblies.iter().find(|(range, ..)| range.contains(&address))?;
            let address = first.wrapping_add(address - range.start);
            Some(trace.frames.intern(Frame::Address { module: *module, address }))
        });
        code.frames.0 += 1;
        code.frames.1 += u64::from(named.is_none());
        named.unwrap_or_else(|| trace.frames.intern(Frame::Unmapped))
    }

    /// Replaces `frames` with the final frames of `raw`.
    pub(super) fn resolve(
        &mut self,
        trace: &mut Trace,
        sample: Spooled,
        raw: &[RawFrame],
        frames: &mut Vec<FrameId>,
    ) {
        let process = trace.threads[sample.thread].process;
        let code = self.processes.entry(process).or_default();
        let stack_time = sample.stack_time.unwrap_or(sample.time);
        let time = code.origin.saturating_add(stack_time);
        frames.clear();
        for (depth, frame) in raw.iter().enumerate() {
            let Some(address) = unnamed_address(trace, frame) else {
                frames.push(frame.frame);
                continue;
            };
            let mut named = code
                .managed
                .frame(trace, address, time)
                .or_else(|| code.mapped.frame(trace, &mut self.mapped_modules, address, time));
            if is_generated(trace, frame.frame) {
                // Glue calls nothing, so an unknown caller is a method that went unreported.
                let is_leaf = || raw[depth + 1..].iter().all(|callee| !is_user_code(trace, callee.frame));
                if named.is_none() && code.knows_every_method(trace, process, stack_time) && is_leaf() {
                    named = Some(trace.frames.intern(Frame::Stub));
                }
                code.frames.0 += 1;
                code.frames.1 += u64::from(named.is_none());
            }
            frames.push(named.unwrap_or(frame.frame));
        }
    }

    /// Says why generated code lacks names, for each process in which over a hundredth of it does.
    pub(super) fn into_notes(self, trace: &Trace, unheard: &[(ProcessId, String)]) -> Vec<String> {
        let mut lacking: Vec<_> =
            self.processes.into_iter().filter(|(_, code)| code.frames.1 * 100 > code.frames.0).collect();
        lacking.sort_by_key(|(process, code)| (std::cmp::Reverse(code.frames.1), *process));
        let note = |(id, code): &(ProcessId, ProcessCode)| {
            let given = unheard.iter().find(|(process, _)| process == id).map(|(_, reason)| reason.as_str());
            let process = &trace.processes[*id];
            format!(
                "{:.0}% of the JIT frames of {} ({}) have no name: {}.",
                code.frames.1 as f64 * 100.0 / code.frames.0 as f64,
                process.name,
                process.pid.unwrap_or_default(),
                given.unwrap_or(code.likely_reason()),
            )
        };
        let others = lacking.len().checked_sub(MAX_NOTES).filter(|&others| others > 0);
        let others = others.map(|count| format!("{count} more processes have JIT frames without a name."));
        lacking.iter().take(MAX_NOTES).map(note).chain(others).collect()
    }
}

impl ProcessCode {
    fn read(&mut self, spool: &Spool, stream: &Stream, wanted: &[u64], trace: &mut Trace) -> io::Result<()> {
        if stream.kind.is_event_pipe() {
            return self.read_events(spool, stream, trace);
        }
        // The collector may have died between entering a stream and making its file.
        let Ok(file) = spool.open_file(&stream.file) else { return Ok(()) };
        let keep_if_sampled = |entry: Entry| {
            let first = wanted.get(wanted.partition_point(|&address| address < entry.start));
            if first.is_some_and(|address| address - entry.start < entry.size) {
                self.mapped.add(entry);
            }
        };
        match stream.kind {
            StreamKind::PerfMap => read_perf_map(BufReader::new(file), keep_if_sampled)?,
            // One that is not a jitdump after all names nothing.
            _ => _ = read_jitdump(file, keep_if_sampled),
        }
        Ok(())
    }

    fn read_events(&mut self, spool: &Spool, stream: &Stream, trace: &mut Trace) -> io::Result<()> {
        let mut is_listed = false;
        let outline = streams::read(spool, stream, |event, _| {
            let Some(clr) = event.clr() else { return };
            self.managed.observe(event.time, event.thread, &clr);
            describe_process(&mut trace.processes[stream.process], &clr);
            is_listed |= clr == ClrEvent::RundownComplete || stream.kind == StreamKind::EventsFromStart;
        })?;
        if stream.kind == StreamKind::Rundown {
            self.has_listing |= is_listed;
            self.has_failed_listing |= outline.header.is_some() && (!is_listed || outline.lost_events > 0);
            return Ok(());
        }
        trace.captures[Trace::only_capture()].quality.lost_events += outline.lost_events;
        // What a selection lacks, the streams of code still have.
        if stream.kind != StreamKind::Selected {
            self.has_listing |= is_listed;
            self.lost_events += outline.lost_events;
            self.has_cut_stream |= outline.is_cut_off;
        }
        Ok(())
    }

    fn knows_every_method(&self, trace: &Trace, process: ProcessId, time: u64) -> bool {
        let end = trace.processes[process].end.unwrap_or(trace.captures[Trace::only_capture()].duration);
        self.has_listing
            && !self.has_failed_listing
            && self.lost_events == 0
            && (!self.has_cut_stream || time.saturating_add(UNFLUSHED) < end)
    }

    fn likely_reason(&self) -> &'static str {
        if self.lost_events > 0 {
            "its runtime dropped events"
        } else if self.has_failed_listing {
            "its runtime did not list all its methods"
        } else if !self.managed.is_empty() {
            "its runtime did not report that code"
        } else if !self.mapped.is_empty() {
            "its perf map or jitdump does not list that code"
        } else {
            "it wrote no perf map. Start Node.js with --perf-basic-prof or Python with -X perf; for Java, run \
             `jcmd PID Compiler.perfmap` during the capture"
        }
    }
}

fn unnamed_address(trace: &Trace, raw: &RawFrame) -> Option<u64> {
    raw.address.filter(|_| trace.symbols.locations(raw.frame).is_empty()).map(Into::into)
}

fn is_generated(trace: &Trace, frame: FrameId) -> bool {
    trace
        .frame_module(frame)
        .is_some_and(|module| trace.modules[module].path == perfbridge_replay::GENERATED_CODE)
}

fn is_user_code(trace: &Trace, frame: FrameId) -> bool {
    trace.frame_module(frame).is_some_and(|module| trace.modules[module].kind != ModuleKind::Kernel)
}
