//! The sample stream: batches that each hold their own stacks, so that neither side needs them all at once.

use std::io::{self, Read, Write};

use perfbridge_trace::{FrameId, Id, Sample, StackId, StackNode, Stacks, Trace, View};
use serde::{Deserialize, Serialize};

use crate::layout::SAMPLES;
use crate::{Error, limits};

/// One batch as it is stored. Columns of small differences deflate far better than rows.
#[derive(Serialize, Deserialize)]
struct Stored {
    /// How far before each stack its caller is; 0 at a root.
    callers: Vec<u32>,
    frames: Vec<u32>,
    views: Vec<Columns>,
}

/// An optional number is stored one higher, with 0 for none.
#[derive(Default, Serialize, Deserialize)]
struct Columns {
    time_steps: Vec<i64>,
    weights: Vec<i64>,
    threads: Vec<u32>,
    stacks: Vec<u32>,
    cpus: Vec<u32>,
}

impl Columns {
    fn new(samples: &[Sample]) -> Self {
        let mut columns = Self::default();
        let mut time = 0;
        for sample in samples {
            columns.time_steps.push(sample.time.wrapping_sub(time).cast_signed());
            columns.weights.push(sample.weight);
            columns.threads.push(sample.thread.into());
            columns.stacks.push(sample.stack.map_or(0, |stack| u32::from(stack) + 1));
            columns.cpus.push(sample.cpu.map_or(0, |cpu| u32::from(cpu) + 1));
            time = sample.time;
        }
        columns
    }

    fn samples(self, stack_count: usize, thread_count: usize) -> Result<Vec<Sample>, &'static str> {
        let count = self.time_steps.len();
        if [self.weights.len(), self.threads.len(), self.stacks.len(), self.cpus.len()] != [count; 4] {
            return Err("its columns differ in length");
        }
        if self.threads.iter().any(|&thread| thread as usize >= thread_count) {
            return Err("a sample's thread is not in the tables");
        }
        if self.stacks.iter().any(|&stack| stack as usize > stack_count) {
            return Err("a sample's stack is not in its batch");
        }
        let mut time = 0u64;
        let sample = |row: usize| {
            time = time.wrapping_add_signed(self.time_steps[row]);
            Sample {
                time,
                weight: self.weights[row],
                thread: self.threads[row].into(),
                stack: self.stacks[row].checked_sub(1).map(StackId::from),
                cpu: self.cpus[row].checked_sub(1).and_then(|cpu| cpu.try_into().ok()),
            }
        };
        Ok((0..count).map(sample).collect())
    }
}

/// Writes the sample stream, one batch at a time.
pub struct SampleWriter<W: Write> {
    out: W,
}

impl<W: Write> SampleWriter<W> {
    /// Starts a stream. Each batch is one write, so `out` needs no buffer.
    pub fn new(out: W) -> Self {
        Self { out }
    }

    /// Appends a batch. `views[i].samples` belong to the trace's view `i` and point into `stacks`.
    ///
    /// Batches come in time order, though an interval may begin before its batch does.
    pub fn write_batch(&mut self, stacks: &Stacks<FrameId>, views: &[View]) -> io::Result<()> {
        let distance = |(id, node): (StackId, &StackNode<FrameId>)| {
            node.caller.map_or(0, |caller| u32::from(id).wrapping_sub(caller.into()))
        };
        let stored = Stored {
            callers: stacks.iter().map(distance).collect(),
            frames: stacks.rows().iter().map(|node| node.frame.into()).collect(),
            views: views.iter().map(|view| Columns::new(&view.samples)).collect(),
        };
        let mut bytes = postcard::to_extend(&stored, vec![0; LENGTH_SIZE]).map_err(io::Error::other)?;
        let length = (bytes.len() - LENGTH_SIZE) as u64;
        bytes[..LENGTH_SIZE].copy_from_slice(&length.to_le_bytes());
        self.out.write_all(&bytes)
    }

    /// Flushes the stream and gives back its destination.
    pub fn finish(mut self) -> io::Result<W> {
        self.out.flush()?;
        Ok(self.out)
    }
}

const LENGTH_SIZE: usize = size_of::<u64>();

/// One batch whose ids have been checked.
pub(crate) struct Batch {
    pub(crate) stacks: Stacks<FrameId>,
    /// The samples of the trace's first views.
    pub(crate) views: Vec<Vec<Sample>>,
}

impl Batch {
    /// The next batch of a stream that belongs to `tables`.
    pub(crate) fn read(input: &mut impl Read, tables: &Trace) -> Result<Option<Self>, Error> {
        let mut up_to = |length: u64| {
            let mut bytes = Vec::new();
            input.take(length).read_to_end(&mut bytes).map_err(|error| Error::reading(SAMPLES, error))?;
            Ok::<_, Error>(bytes)
        };
        let header = up_to(LENGTH_SIZE as u64)?;
        if header.is_empty() {
            return Ok(None);
        }
        let length = header.try_into().map_err(|_| Error::damaged(SAMPLES, "it is cut short"))?;
        let stored = postcard::from_bytes(&up_to(u64::from_le_bytes(length))?)
            .map_err(|_| Error::damaged(SAMPLES, "a batch is cut short or malformed"))?;
        Self::check(stored, tables).map(Some).map_err(|cause| Error::damaged(SAMPLES, cause))
    }

    fn check(stored: Stored, tables: &Trace) -> Result<Self, String> {
        if stored.callers.len() != stored.frames.len() || stored.views.len() > tables.views.len() {
            return Err("a batch does not fit the tables".into());
        }
        let mut stacks = Stacks::default();
        let mut depths: Vec<u32> = Vec::with_capacity(stored.frames.len());
        for (index, (&distance, &frame)) in stored.callers.iter().zip(&stored.frames).enumerate() {
            let at = index.checked_sub(distance as usize).ok_or("a stack's caller is not in its batch")?;
            let caller = (distance > 0).then(|| StackId::from_index(at));
            let depth = caller.map_or(0, |caller| depths[caller.index()]) + 1;
            if depth as usize > limits::STACK_DEPTH {
                return Err(format!("a stack has more than {} frames", limits::STACK_DEPTH));
            }
            if frame as usize >= tables.frames.len() {
                return Err("a stack's frame is not in the tables".into());
            }
            depths.push(depth);
            stacks.push_distinct(StackNode { caller, frame: frame.into() });
        }
        let views = stored.views.into_iter().map(|view| view.samples(stacks.len(), tables.threads.len()));
        Ok(Self { views: views.collect::<Result<_, _>>()?, stacks })
    }
}
