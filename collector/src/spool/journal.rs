//! Everything about a capture but its samples, as a log of additions to its tables.

use std::io;

use anyhow::{Context, Result};
use perfbridge_trace::{
    Capture, Frame, Id, Module, Process, ProcessId, Quality, Table, Thread, ThreadId, Trace, View,
};
use serde::{Deserialize, Serialize};

use super::Spool;
use super::lines::{self, LineWriter};
use crate::counters::{self, Reading};

const FILE: &str = "journal.jsonl";

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Entry {
    /// `origin` is the capture's start on the collector's clock.
    Start {
        capture: Capture,
        origin: u64,
        views: Vec<View>,
    },
    Progress {
        duration: u64,
        quality: Quality,
    },
    Note(String),
    /// A new row, or the new state of one.
    Process(ProcessId, Process),
    Thread(ThreadId, Thread),
    Modules(Vec<Module>),
    Texts(Vec<Box<str>>),
    Frames(Vec<Frame>),
    Stream(Stream),
    /// One second's. No other entry refers to them, so old ones can be dropped.
    Readings(Vec<Reading>),
    /// Why some of the process's generated code may have no names. It is told only if that came to pass.
    Unheard(ProcessId, String),
}

/// A file in the spool that says what one process's generated code is.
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
    /// EventPipe, from the runtime's start: it needs no rundown.
    EventsFromStart,
    PerfMap,
    JitDump,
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
pub(crate) struct Restored {
    pub(crate) trace: Trace,
    pub(crate) origin: u64,
    pub(crate) streams: Vec<Stream>,
    pub(crate) unheard: Vec<(ProcessId, String)>,
    readings: Vec<Reading>,
}

impl Restored {
    pub(crate) fn read(spool: &Spool) -> Result<Self> {
        let trace = Trace::new(Capture::default());
        let mut restored =
            Self { trace, origin: 0, streams: Vec::new(), unheard: Vec::new(), readings: Vec::new() };
        spool.open_file(FILE).into_iter().flat_map(lines::read).for_each(|entry| restored.apply(entry));
        counters::restore(std::mem::take(&mut restored.readings), &mut restored.trace);
        restored.trace.validate().with_context(|| format!("{spool} is damaged"))?;
        let processes = restored.trace.processes.len();
        restored.streams.retain(|stream| stream.process.index() < processes);
        Ok(restored)
    }

    fn apply(&mut self, entry: Entry) {
        let trace = &mut self.trace;
        let capture = &mut trace.captures[Trace::only_capture()];
        match entry {
            Entry::Start { capture: facts, origin, views } => {
                (*capture, self.origin, trace.views) = (facts, origin, views)
            }
            Entry::Progress { duration, quality } => {
                (capture.duration, capture.quality) = (duration, quality)
            }
            Entry::Note(note) => capture.notes.push(note),
            Entry::Process(id, process) => put(&mut trace.processes, id, process),
            Entry::Thread(id, thread) => put(&mut trace.threads, id, thread),
            Entry::Modules(modules) => modules.into_iter().for_each(|module| _ = trace.modules.push(module)),
            Entry::Texts(texts) => texts.into_iter().for_each(|text| _ = trace.texts.intern(text)),
            Entry::Frames(frames) => frames.into_iter().for_each(|frame| _ = trace.frames.intern(frame)),
            Entry::Stream(stream) => self.streams.push(stream),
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
