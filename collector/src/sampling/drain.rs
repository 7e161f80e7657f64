//! The thread that empties the rings. It only copies and orders records, so that it is never late.
//!
//! Each ring is in time order, and whatever happened before we read the clock is in some ring by now. So
//! merging the rings up to that time gives a single order, in which a mapping precedes the samples in it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::{PipeReader, PipeWriter};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, Thread};
use std::time::Duration;

use anyhow::{Context, Result};
use crossbeam_channel::{Receiver, SendError, Sender, TryRecvError};
use linux_perf_event_reader::{RawData, RawEventRecord, RecordParseInfo, RecordType};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use perfbridge_replay::{Architecture, Decoder, Record, RecordKind, StackTop};

use super::pace::Allowance;
use super::refusal;
use super::stack_tops::StackTops;
use super::{attributes, switches};
use crate::clock::Clock;
use crate::sys::{self, RecordBytes, Ring};

/// Rings are emptied at least this often, so that a new process is met while it still runs.
const INTERVAL_MS: u8 = 50;

/// A batch ends at this many records, among which a switch is so slight that it counts as a sixteenth.
const BATCH_LENGTH: usize = 64;
const SWITCHES_PER_RECORD: usize = 16;
const MAX_BATCHES: usize = 256;

/// Past this many bytes of stack copies on their way, further samples go without.
const BACKLOG_PER_CPU: usize = 8 << 20;
const MAX_BACKLOG: usize = 256 << 20;

/// Records in time order.
#[derive(Default)]
pub(crate) struct Batch {
    pub(crate) records: Vec<Record>,
    /// The places of the samples that lost their stack copy because the reader is behind.
    pub(crate) stripped: Vec<usize>,
    /// Every record from before this time is in this batch or an earlier one.
    pub(crate) horizon: u64,
    stack_bytes: usize,
    switches: usize,
}

/// The reading end, for the thread that started it. The draining ends when this is stopped or dropped.
pub(crate) struct Drain {
    batches: Receiver<Batch>,
    found_tops: Sender<StackTop>,
    backlog: Arc<AtomicUsize>,
    keep_running: Option<PipeWriter>,
}

impl Drain {
    /// The rings past the first `cpu_count` hold the stacks of switches, of which `switch_stacks` are passed on.
    pub(super) fn start(rings: Vec<Ring>, cpu_count: usize, switch_stacks: Allowance) -> Result<Self> {
        let (sender, batches) = crossbeam_channel::bounded(MAX_BATCHES);
        let (found_tops, new_tops) = crossbeam_channel::unbounded();
        let (stop, keep_running) = std::io::pipe().map_err(|_| refusal::explain(Errno::EMFILE))?;
        let backlog = Arc::default();
        let max_backlog = MAX_BACKLOG.min(BACKLOG_PER_CPU * rings.len());
        let drainer = Drainer {
            rings,
            cpu_count,
            layouts: [attributes::layout(), attributes::switch_stack_layout()],
            switch_stacks,
            sender,
            reader: Reader(thread::current()),
            new_tops,
            tops: StackTops::default(),
            backlog: Arc::clone(&backlog),
            max_backlog,
        };
        thread::Builder::new()
            .name("drain".into())
            .spawn(move || drainer.run(&stop))
            .context("cannot start a thread")?;
        Ok(Self { batches, found_tops, backlog, keep_running: Some(keep_running) })
    }

    /// Waits for the next batch. An empty one comes when nothing happens, and none after the last.
    pub(crate) fn next_batch(&self, patience: Duration) -> Option<Batch> {
        // The channel's own wait spins and yields first, which on a busy machine costs as much as the copying.
        let after_waiting = |error| {
            if error == TryRecvError::Empty {
                thread::park_timeout(patience);
            }
            self.batches.try_recv()
        };
        let batch = match self.batches.try_recv().or_else(after_waiting) {
            Err(TryRecvError::Disconnected) => return None,
            received => received.unwrap_or_default(),
        };
        self.backlog.fetch_sub(batch.stack_bytes, Ordering::Relaxed);
        Some(batch)
    }

    /// Where to tell the drain how much of each thread's stack is worth copying.
    pub(crate) fn stack_tops(&self) -> Sender<StackTop> {
        self.found_tops.clone()
    }

    /// Has the rings emptied one last time.
    pub(crate) fn stop(&mut self) {
        self.keep_running = None;
    }
}

/// The thread that waits for batches. It is also woken when there will be no more.
struct Reader(Thread);

impl Drop for Reader {
    fn drop(&mut self) {
        self.0.unpark();
    }
}

struct Drainer {
    rings: Vec<Ring>,
    cpu_count: usize,
    layouts: [RecordParseInfo; 2],
    switch_stacks: Allowance,
    sender: Sender<Batch>,
    /// It is dropped after the sender.
    reader: Reader,
    new_tops: Receiver<StackTop>,
    tops: StackTops,
    backlog: Arc<AtomicUsize>,
    max_backlog: usize,
}

impl Drainer {
    fn run(mut self, stop: &PipeReader) -> Result<(), SendError<Batch>> {
        sys::raise_thread_priority();
        let clock = Clock::new();
        loop {
            let watched = self.rings.iter().map(AsFd::as_fd).chain([stop.as_fd()]);
            let mut watched: Vec<_> = watched.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
            // A signal only makes this round early.
            let _ = poll(&mut watched, INTERVAL_MS);
            if watched.last().and_then(PollFd::any) == Some(true) {
                return self.drain_until(u64::MAX);
            }
            self.drain_until(clock.now())?;
        }
    }

    fn drain_until(&mut self, limit: u64) -> Result<(), SendError<Batch>> {
        self.new_tops.try_iter().for_each(|top| self.tops.learn(top));
        let mut oldest: BinaryHeap<_> =
            (0..self.rings.len()).filter_map(|ring| self.due(ring, limit)).collect();
        let mut batch = Batch::default();
        while let Some(Reverse((time, ring))) = oldest.pop() {
            batch.horizon = time;
            if let Some(record) = self.decode(ring, time) {
                self.add(record, &mut batch);
            }
            self.rings[ring].pop();
            oldest.extend(self.due(ring, limit));
            if batch.records.len() - batch.switches + batch.switches / SWITCHES_PER_RECORD >= BATCH_LENGTH {
                self.send(std::mem::take(&mut batch))?;
            }
        }
        if limit != u64::MAX {
            batch.horizon = limit;
        }
        self.send(batch)
    }

    fn send(&self, batch: Batch) -> Result<(), SendError<Batch>> {
        self.sender.send(batch).map(|()| self.reader.0.unpark())
    }

    /// The ring's oldest record, which is from `time`, if it is of use.
    fn decode(&mut self, ring: usize, time: u64) -> Option<Record> {
        let holds_switch_stacks = ring >= self.cpu_count;
        if holds_switch_stacks && !self.switch_stacks.take(time, 1.0) {
            return None;
        }
        let decoder = Decoder { architecture: Some(Architecture::NATIVE) };
        let record = decoder.decode_below(&self.peek(ring)?, |tid| self.tops.of(tid)).ok()??;
        self.tops.observe(&record);
        if !holds_switch_stacks {
            return Some(record);
        }
        // A lost stack is no lost time, and an idle CPU is no thread.
        let is_stack = matches!(record.kind, RecordKind::Sample(_)) && record.task.is_visible();
        is_stack.then_some(Record { event: switches::EVENT, ..record })
    }

    fn add(&self, mut record: Record, batch: &mut Batch) {
        if let RecordKind::Sample(sample) = &mut record.kind {
            if self.backlog.load(Ordering::Relaxed) > self.max_backlog && !sample.stack.is_empty() {
                sample.stack = Vec::new();
                batch.stripped.push(batch.records.len());
            }
            batch.stack_bytes += sample.stack.len();
            self.backlog.fetch_add(sample.stack.len(), Ordering::Relaxed);
        }
        batch.switches += usize::from(matches!(record.kind, RecordKind::Switch(_)));
        batch.records.push(record);
    }

    /// The ring's place in the merge, if its oldest record is from before `limit`.
    fn due(&self, ring: usize, limit: u64) -> Option<Reverse<(u64, usize)>> {
        let time = self.peek(ring)?.timestamp().unwrap_or(0);
        (time <= limit).then_some(Reverse((time, ring)))
    }

    fn peek(&self, ring: usize) -> Option<RawEventRecord<'_>> {
        let RecordBytes { kind, misc, body } = self.rings[ring].peek()?;
        let data = if body.1.is_empty() { RawData::Single(body.0) } else { RawData::Split(body.0, body.1) };
        let layout = self.layouts[usize::from(ring >= self.cpu_count)];
        Some(RawEventRecord::new(RecordType(kind), misc, data, layout))
    }
}
