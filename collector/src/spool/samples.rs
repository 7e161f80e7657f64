//! The samples: chunks, each a length and then rows that refer to nothing in another chunk.
//!
//! A row leaves out the outer frames that it shares with its thread's previous row, which is most of them.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::num::NonZeroU64;
use std::time::Duration;

use perfbridge_replay::RawFrame;
use perfbridge_trace::{FrameId, Id, ThreadId, Trace};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{Segments, Spool, Window};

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
    /// When its stack was taken, if that was not at `time`.
    pub(crate) stack_time: Option<u64>,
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
    segments: Option<Segments>,
    chunk: Vec<u8>,
    last_stacks: LastStacks,
    /// The samples added.
    pub(crate) count: u64,
    /// The bytes on the disk.
    pub(crate) size: u64,
}

impl SampleLog {
    pub(crate) fn create(spool: &Spool) -> io::Result<Self> {
        Ok(Self {
            file: spool.create_file(FILE)?,
            segments: None,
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
            self.size += (size_of::<u64>() + self.chunk.len()) as u64;
            self.chunk.clear();
        }
        Ok(())
    }

    /// Call it often, just after a flush. It keeps the samples of at least the last `retention`.
    pub(crate) fn drop_older_than(&mut self, retention: Duration, spool: &Spool) -> io::Result<()> {
        let segments = self.segments.get_or_insert_with(|| Segments::new(spool.path().join(FILE), retention));
        if segments.is_due() {
            let (file, freed) = segments.advance()?;
            (self.file, self.size) = (file, self.size.saturating_sub(freed));
        }
        Ok(())
    }
}

/// Passes on each whole sample in `window` with its frames, root first, and how many of them are those of the
/// sample of its thread that was passed on before.
pub(crate) fn for_each_sample(
    spool: &Spool,
    window: &Window,
    trace: &mut Trace,
    mut each: impl FnMut(&mut Trace, Spooled, &[RawFrame], usize) -> io::Result<()>,
) -> io::Result<()> {
    let known_frames = trace.frames.len();
    let is_sound = |row: &Row| row.rest.iter().all(|(frame, _)| frame.index() < known_frames);
    let (mut length, mut chunk) = ([0; 8], Vec::new());
    for mut file in spool.segments(FILE).into_iter().map(BufReader::new) {
        while file.read_exact(&mut length).is_ok() {
            chunk.clear();
            file.by_ref().take(u64::from_le_bytes(length)).read_to_end(&mut chunk)?;
            let (mut rows, mut last_stacks, mut has_skipped) = (&chunk[..], LastStacks::default(), false);
            while let Some((row, later)) =
                postcard::take_from_bytes(rows).ok().filter(|(row, _)| is_sound(row))
            {
                let frames = last_stacks.entry(row.sample.thread).or_default();
                frames.truncate(row.shared);
                let shared = if has_skipped { 0 } else { frames.len() };
                frames.extend(
                    row.rest
                        .iter()
                        .map(|&(frame, address)| RawFrame { frame, address: NonZeroU64::new(address) }),
                );
                match window.admit(row.sample, trace) {
                    Some(sample) => each(trace, sample, frames, shared)?,
                    None => has_skipped = true,
                }
                rows = later;
            }
        }
    }
    Ok(())
}
