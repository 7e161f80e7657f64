//! The samples: chunks, each a length and then rows that refer to nothing in another chunk.
//!
//! A row leaves out the outer frames that it shares with its thread's previous row, which is most of them.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::num::NonZeroU64;

use perfbridge_replay::RawFrame;
use perfbridge_trace::{FrameId, Id, ThreadId, Trace};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::Spool;

const FILE: &str = "samples.bin";

/// A sample without its stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Spooled {
    /// An index into the trace's views.
    pub(crate) view: u8,
    pub(crate) time: u64,
    pub(crate) weight: u64,
    pub(crate) thread: ThreadId,
    pub(crate) cpu: Option<u16>,
}

#[derive(Serialize, Deserialize)]
struct Row {
    sample: Spooled,
    shared: usize,
    /// Each frame with its address in the process, or zero.
    rest: Vec<(FrameId, u64)>,
}

type LastStacks = FxHashMap<ThreadId, Vec<RawFrame>>;

pub(crate) struct SampleLog {
    file: File,
    chunk: Vec<u8>,
    last_stacks: LastStacks,
    /// The samples added.
    pub(crate) count: u64,
    /// The bytes written.
    pub(crate) size: u64,
}

impl SampleLog {
    pub(crate) fn create(spool: &Spool) -> io::Result<Self> {
        Ok(Self {
            file: spool.create_file(FILE)?,
            chunk: Vec::new(),
            last_stacks: LastStacks::default(),
            count: 0,
            size: 0,
        })
    }

    /// `frames` are root first.
    pub(crate) fn add(&mut self, sample: Spooled, frames: Vec<RawFrame>) {
        let last = self.last_stacks.entry(sample.thread).or_default();
        let shared = std::iter::zip(&*last, &frames).take_while(|(old, new)| old == new).count();
        let rest = frames[shared..].iter().map(|raw| (raw.frame, raw.address.map_or(0, NonZeroU64::get)));
        // Plain data cannot fail to be written to memory.
        let _ = postcard::to_io(&Row { sample, shared, rest: rest.collect() }, &mut self.chunk);
        *last = frames;
        self.count += 1;
    }

    /// The journal must already have the threads and frames that these samples refer to.
    pub(crate) fn flush(&mut self) -> io::Result<()> {
        self.last_stacks.clear();
        if !self.chunk.is_empty() {
            self.file.write_all(&(self.chunk.len() as u64).to_le_bytes())?;
            self.file.write_all(&self.chunk)?;
            self.size += self.chunk.len() as u64;
            self.chunk.clear();
        }
        Ok(())
    }
}

/// The sizes of the tables that samples refer to.
#[derive(Clone, Copy)]
struct Bounds {
    views: usize,
    threads: usize,
    frames: usize,
}

impl Bounds {
    fn hold(self, row: &Row) -> bool {
        usize::from(row.sample.view) < self.views
            && row.sample.thread.index() < self.threads
            && row.rest.iter().all(|(frame, _)| frame.index() < self.frames)
    }
}

/// Passes on each whole sample with its frames, root first, and how many of them its thread's previous one had.
pub(crate) fn for_each_sample(
    spool: &Spool,
    trace: &mut Trace,
    mut each: impl FnMut(&mut Trace, Spooled, &[RawFrame], usize) -> io::Result<()>,
) -> io::Result<()> {
    let bounds =
        Bounds { views: trace.views.len(), threads: trace.threads.len(), frames: trace.frames.len() };
    let mut file = BufReader::new(spool.open_file(FILE)?);
    let (mut length, mut chunk) = ([0; 8], Vec::new());
    while file.read_exact(&mut length).is_ok() {
        chunk.clear();
        file.by_ref().take(u64::from_le_bytes(length)).read_to_end(&mut chunk)?;
        let (mut rows, mut last_stacks) = (&chunk[..], LastStacks::default());
        while let Some((row, later)) =
            postcard::take_from_bytes(rows).ok().filter(|(row, _)| bounds.hold(row))
        {
            let frames = last_stacks.entry(row.sample.thread).or_default();
            frames.truncate(row.shared);
            let shared = frames.len();
            frames.extend(
                row.rest
                    .iter()
                    .map(|&(frame, address)| RawFrame { frame, address: NonZeroU64::new(address) }),
            );
            each(trace, row.sample, frames, shared)?;
            rows = later;
        }
    }
    Ok(())
}
