//! Everything about a capture but its samples, as a log of additions to its tables.

use std::io;
use std::ops::Range;

use anyhow::{Context, Result};
use perfbridge_clr::Topic;
use perfbridge_trace::{
    Capture, Frame, Id, Marker, Module, ModuleId, Process, ProcessId, Quality, Table, Thread, ThreadId,
    Trace, View,
};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::lines::{self, LineWriter};
use super::{Spool, Window, compaction};
use crate::counters::{self, Reading};

pub(super) const FILE: &str = "journal.jsonl";

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Entry {
    /// `origin` is the capture's start on the collector's clock.
    Start {
        capture: Capture,
        origin: u64,
        views: Vec<View>,
    },
    /// The archive is to hold only this many nanoseconds, the last.
    KeepLast(u64),
    Progress {
        duration: u64,
        quality: Quality,
    },
    Note(String),
    Marker(Marker),
    /// A new row, or the new state of one.
    Process(ProcessId, Process),
    Thread(ThreadId, Thread),
    Modules(Vec<Module>),
    Texts(Vec<Box<str>>),
    Frames(Vec<Frame>),
    Stream(Stream),
    /// The archive is to hold the stream in this file, and what it says of these topics.
    Recording(String, Vec<Topic>),
    /// For a process that ended, perhaps too suddenly for a rundown.
    Assemblies(ProcessId, Vec<MappedAssembly>),
    /// One second's. No other entry refers to them, so old ones can be dropped.
    Readings(Vec<Reading>),
    /// Why some of the process's generated code may have no names. It is told only if that came to pass.
    Unheard(ProcessId, String),
}

/// Addresses in a process, the module that lies there, and the address within that of the first.
pub(crate) type MappedAssembly = (Range<u64>, ModuleId, u64);

/// A file in the spool that says what one process's generated code is, or holds its events.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Stream {
    pub(crate) process: ProcessId,
    pub(crate) file: String,
    pub(crate) kind: StreamKind,
    /// How far the file's clock is ahead of the collector's.
    pub(crate) clock_offset: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum StreamKind {
    /// EventPipe, from some moment of the process's life.
    Events,
    /// EventPipe, with nothing but a rundown.
    Rundown,
    /// EventPipe, from the runtime's start: it needs no rundown.
    EventsFromStart,
    /// EventPipe, with the events that the user selected, in [`Segments`](super::Segments). Its rundown names code.
    Selected,
    PerfMap,
    JitDump,
}

impl StreamKind {
    pub(crate) fn is_event_pipe(self) -> bool {
        !matches!(self, Self::PerfMap | Self::JitDump)
    }
}

pub(crate) struct Journal {
    lines: LineWriter,
    /// How many modules, texts and frames it has.
    written: [usize; 3],
}

impl Journal {
    pub(crate) fn create(spool: &Spool) -> io::Result<Self> {
        Ok(Self { lines: LineWriter::new(spool.create_file(FILE)?), written: [0; 3] })
    }

    pub(crate) fn add(&mut self, entry: &Entry) {
        self.lines.add(entry);
    }

    pub(crate) fn size(&self) -> u64 {
        self.lines.size
    }

    /// Just after a flush: forgets what came before `horizon`, and all but the rows of the processes that are `gone`.
    pub(crate) fn compact(
        &mut self,
        spool: &Spool,
        horizon: u64,
        gone: &FxHashSet<ProcessId>,
    ) -> io::Result<()> {
        compaction::compact(spool, horizon, gone).map(|lines| self.lines = lines)
    }

    /// Writes what was added, with the rows that `trace` has gained in the tables that only grow.
    pub(crate) fn flush(&mut self, trace: &Trace) -> io::Result<()> {
        fn new_rows<T: Clone>(rows: &[T], written: &mut usize) -> Option<Vec<T>> {
            Some(rows[std::mem::replace(written, rows.len())..].to_vec()).filter(|rows| !rows.is_empty())
        }
        let [modules, texts, frames] = &mut self.written;
        let entries = [
            new_rows(trace.modules.rows(), modules).map(Entry::Modules),
            new_rows(trace.texts.rows(), texts).map(Entry::Texts),
            new_rows(trace.frames.rows(), frames).map(Entry::Frames),
        ];
        entries.iter().flatten().for_each(|entry| self.lines.add(entry));
        self.lines.flush()
    }
}

/// What a journal holds.
#[derive(Default)]
pub(crate) struct Restored {
    pub(crate) trace: Trace,
    pub(crate) origin: u64,
    pub(crate) window: Window,
    pub(crate) keep_last: Option<u64>,
    pub(crate) streams: Vec<Stream>,
    /// By the stream's file.
    pub(crate) recordings: FxHashMap<String, Vec<Topic>>,
    pub(crate) assemblies: Vec<(ProcessId, Vec<MappedAssembly>)>,
    pub(crate) unheard: Vec<(ProcessId, String)>,
    readings: Vec<Reading>,
    progress: Vec<(u64, Quality)>,
}

impl Restored {
    pub(crate) fn read(spool: &Spool) -> Result<Self> {
        let mut restored = Self { trace: Trace::new(Capture::default()), ..Self::default() };
        spool.open_file(FILE).into_iter().flat_map(lines::read).for_each(|entry| restored.apply(entry));
        counters::restore(std::mem::take(&mut restored.readings), &mut restored.trace);
        let processes = restored.trace.processes.len();
        restored.streams.retain(|stream| stream.process.index() < processes);
        restored.unheard.retain(|(process, _)| process.index() < processes);
        restored.trace.markers.retain(|marker| marker.process.is_none_or(|id| id.index() < processes));
        restored.trace.validate().with_context(|| format!("{spool} is damaged"))?;

        let duration = restored.trace.captures[Trace::only_capture()].duration;
        if let Some(start) = restored.keep_last.and_then(|kept| duration.checked_sub(kept)) {
            let earlier = restored.progress.iter().rfind(|&&(time, _)| time <= start);
            restored.cut(start, earlier.map(|&(_, quality)| quality).unwrap_or_default());
        }
        Ok(restored)
    }

    fn apply(&mut self, entry: Entry) {
        let trace = &mut self.trace;
        let capture = &mut trace.captures[Trace::only_capture()];
        match entry {
            Entry::Start { capture: facts, origin, views } => {
                // Targets are met before sampling starts.
                let notes = std::mem::take(&mut capture.notes);
                (*capture, self.origin, trace.views) = (Capture { notes, ..facts }, origin, views)
            }
            Entry::KeepLast(length) => self.keep_last = Some(length),
            Entry::Progress { duration, quality } => {
                self.progress.extend(self.keep_last.map(|_| (duration, quality)));
                (capture.duration, capture.quality) = (duration, quality)
            }
            Entry::Note(note) => capture.notes.push(note),
            Entry::Marker(marker) => trace.markers.push(marker),
            Entry::Process(id, process) => put(&mut trace.processes, id, process),
            Entry::Thread(id, thread) => put(&mut trace.threads, id, thread),
            Entry::Modules(modules) => modules.into_iter().for_each(|module| _ = trace.modules.push(module)),
            Entry::Texts(texts) => texts.into_iter().for_each(|text| _ = trace.texts.intern(text)),
            Entry::Frames(frames) => frames.into_iter().for_each(|frame| _ = trace.frames.intern(frame)),
            Entry::Stream(stream) => self.streams.push(stream),
            Entry::Recording(file, topics) => _ = self.recordings.insert(file, topics),
            Entry::Assemblies(process, mapped) => self.assemblies.push((process, mapped)),
            Entry::Readings(readings) => self.readings.extend(readings),
            Entry::Unheard(process, reason) => self.unheard.push((process, reason)),
        }
    }
}

fn put<I: Id, T>(table: &mut Table<I, T>, id: I, row: T) {
    if id.index() < table.len() {
        table[id] = row;
    } else {
        table.push(row);
    }
}
