//! The recording thread: one capture, from its first sample to its last, in any number of chunks.

mod delivery;
mod detached;
mod eviction;
pub(crate) mod facts;
mod naming;
mod polling;
mod recorder;
mod rotation;
mod signals;
mod start;
mod stop;
#[cfg(test)]
mod tests;
mod thread_time;
mod timing;

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use perfbridge_linux::clock::Clock;
use perfbridge_linux::sys::RaisedPriority;
use perfbridge_replay::{Machine, RecordKind};
use perfbridge_trace::Diagnostic;

use self::delivery::Delivery;
use self::polling::Polling;
use self::recorder::Recorder;
use self::rotation::Ended;
pub use self::signals::StopSignals;
use self::timing::{Pace, jittered, nanoseconds};
use crate::config::Config;
use crate::launch::Launched;
use crate::notice::{Notice, Notifier};
use crate::sampling::{Batch, SampleSource, Scope};
use crate::spool::Spool;
use crate::targets::Target;

/// Making an archive takes about this many times the size of the spooled samples.
const SPACE_PER_SAMPLE_BYTE: u64 = 4;

/// The same for streams of events, which are rewritten and then zipped.
const SPACE_PER_STREAM_BYTE: u64 = 2;

/// Streams grow on for about this many flush intervals: until the next check, and while their sessions stop.
const STREAM_OVERRUN: u64 = 4;

/// Making an archive takes this much besides.
const SPARE_SPACE: u64 = 256 << 10;

/// Samples a target into a spool. Call [`run`](Self::run), then [`rotate`](Self::rotate) and `run` again for each
/// further chunk, and at last [`finish`](Self::finish).
///
/// Its times are nanoseconds from the first sample.
pub struct Engine<'a> {
    config: &'a Config,
    notifier: &'a Notifier,
    signals: &'a StopSignals,
    target: Target,
    spool: &'a Spool,
    source: Box<dyn SampleSource>,
    recorder: Recorder<'a>,
    delivery: Delivery,
    launched: Option<Launched>,
    polling: Option<Polling>,
    clock: Clock,
    /// The capture's start on that clock.
    origin: u64,
    /// Every record from before this has been applied.
    reached: u64,
    pace: Pace,
    schedule: Schedule,
    chunk_number: u64,
    chunk_start: u64,
    /// How many durations the present chunk is to last.
    chunk_durations: u64,
    ended: VecDeque<Ended>,
    /// Why the capture cannot go on: its target has exited, or its spool can take no more.
    ending: Option<io::Result<Diagnostic>>,
    detached_note: Option<String>,
}

/// When each periodic task is next due, and what it found the last time.
#[derive(Default)]
struct Schedule {
    next_tick: u64,
    next_flush: u64,
    samples: u64,
    stream_bytes: u64,
    lost_samples: u64,
    /// When that count last rose.
    last_loss: Option<u64>,
}

/// Why [`Engine::run`] returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pause {
    /// The chunk has had its duration, or its trigger. Another may follow.
    ChunkIsFull,
    /// A signal came, the target exited, no trigger fired in time, or the spool or the sink failed.
    CaptureIsOver,
}

impl Engine<'_> {
    /// Records until the chunk is full or the capture is over. Sampling goes on, so the next call must follow at once.
    pub fn run(&mut self) -> Pause {
        // Code must be read before its process exits, however busy the machine is. A launched command has started by now.
        let _priority = RaisedPriority::for_this_thread();
        while self.ending.is_none()
            && let Some(batch) = self.source.next_batch(self.timeout())
        {
            self.take(batch);
            if self.signals.has_come()
                || self.delivery.has_failed()
                || self.launched.as_mut().is_some_and(Launched::has_exited)
            {
                break;
            }
            self.ending = self.do_due_tasks().transpose();
            if self.ending.is_none() && self.time_left() == 0 {
                return if self.recorder.alarm.is_waiting() {
                    Pause::CaptureIsOver
                } else {
                    Pause::ChunkIsFull
                };
            }
        }
        Pause::CaptureIsOver
    }

    /// Returns a diagnostic once the target has exited.
    fn do_due_tasks(&mut self) -> io::Result<Option<Diagnostic>> {
        let now = self.elapsed();
        let is_prompt = self.recorder.wants_prompt_samples();
        self.source.set_prompt(is_prompt);
        if is_prompt {
            self.recorder.poll_memory(false)?;
        }
        if now >= self.schedule.next_tick {
            let tick = nanoseconds(self.pace.tick);
            self.schedule.next_tick =
                now + if self.recorder.waiting.is_some() { jittered(tick) } else { tick };
            self.tick(now)?;
            // The kernel adds up every thread to answer, so a target that was just sampled is asked less often.
            let samples = self.recorder.samples.count;
            let is_quiet = std::mem::replace(&mut self.schedule.samples, samples) == samples;
            if (is_quiet || now >= self.schedule.next_flush) && self.target.has_exited() {
                let message = format!("The target exited after {:.1} s.", now as f64 / 1e9);
                return Ok(Some(Diagnostic::note("target-exited", message)));
            }
        }
        if now >= self.schedule.next_flush {
            self.schedule.next_flush = now + nanoseconds(self.pace.flush);
            self.flush(self.recorded())?;
            self.deliver_complete_chunks(now)?;
            self.recorder.evict(now, self.reached, self.needed_from(self.recorded()))?;
            self.check_free_space()?;
        }
        Ok(None)
    }

    fn tick(&mut self, now: u64) -> io::Result<()> {
        self.poll_processes();
        self.recorder.poll_events(self.clock.now())?;
        self.recorder.poll_triggers();
        self.recorder.read_counters(self.elapsed(), false);
        self.recorder.look_at_sleepers();
        self.adapt_to_load();
        let (samples, lost) = (self.recorder.samples.count, self.recorder.replay.quality().lost_samples);
        self.notifier.send(Notice::Progress { elapsed: Duration::from_nanos(now), samples, lost });
        Ok(())
    }

    fn flush(&mut self, now: u64) -> io::Result<()> {
        self.note_losses(now);
        self.recorder.flush(now)
    }

    fn note_losses(&mut self, time: u64) {
        let lost = self.recorder.replay.quality().lost_samples;
        if std::mem::replace(&mut self.schedule.lost_samples, lost) < lost {
            self.schedule.last_loss = Some(time);
        }
    }

    /// Fails while there is still room for the archive.
    fn check_free_space(&mut self) -> io::Result<()> {
        let streams = self.spool.size_of_streams();
        let growth = streams.saturating_sub(std::mem::replace(&mut self.schedule.stream_bytes, streams));
        let needed = self.recorder.samples.size() * SPACE_PER_SAMPLE_BYTE
            + streams * SPACE_PER_STREAM_BYTE
            + growth * STREAM_OVERRUN * (1 + SPACE_PER_STREAM_BYTE)
            + SPARE_SPACE;
        if self.spool.free_space().is_some_and(|free| free < needed) {
            return Err(io::Error::new(io::ErrorKind::StorageFull, "its disk is nearly full"));
        }
        Ok(())
    }

    /// Every sample from before this has been walked. If the collector is killed, its capture ends here.
    fn recorded(&self) -> u64 {
        self.recorder.replay.oldest_queued().unwrap_or(u64::MAX).min(self.reached)
    }

    fn elapsed(&self) -> u64 {
        self.clock.now().saturating_sub(self.origin)
    }

    /// Batches come when the target is busy. Looks at its waits must come at moments that it does not choose.
    fn timeout(&self) -> Duration {
        let until_look =
            self.recorder.waiting.is_some().then(|| self.schedule.next_tick.saturating_sub(self.elapsed()));
        Duration::from_nanos(self.time_left().min(until_look.unwrap_or(u64::MAX)))
    }

    /// Of the present chunk.
    fn time_left(&self) -> u64 {
        let after_trigger = self.recorder.alarm.deadline().map(|time| time - self.origin);
        let planned = self.planned_end();
        planned
            .into_iter()
            .chain(after_trigger)
            .min()
            .map_or(u64::MAX, |end| end.saturating_sub(self.elapsed()))
    }

    fn poll_processes(&mut self) {
        let elapsed = self.elapsed();
        if let Some(polling) = &mut self.polling {
            polling.poll(elapsed, &self.target, &mut self.recorder);
        }
    }

    fn take(&mut self, batch: Batch) {
        self.recorder.machine.prefetch(&batch.records);
        for record in batch.records {
            let exit = matches!(record.kind, RecordKind::Exit(task) if task.tid == task.pid);
            let (pid, time) = (record.task.pid, record.time);
            let is_shortfall = matches!(record.kind, RecordKind::Lost(_) | RecordKind::Throttled);
            self.recorder.apply(record);
            if is_shortfall {
                // At its own time, so that it counts in the chunk that has the hole.
                let time = time.saturating_sub(self.origin);
                self.note_losses(time);
                self.recorder.log_progress(time);
            }
            if exit {
                self.follow_if_detached(pid, time);
            }
        }
        self.recorder.replay.spent.drain(..).for_each(|sample| self.source.recycle(sample));
        self.reached = self.reached.max(batch.horizon.saturating_sub(self.origin));
        if let Some(waiting) = &mut self.recorder.waiting {
            waiting.reach(batch.horizon);
        }
        self.recorder.log_samples();
    }

    fn adapt_to_load(&mut self) {
        let others = |&pid: &u32| pid != std::process::id();
        let scope = || match self.target.scope() {
            None | Some(Scope::Processes(_)) => {
                Scope::Processes(self.recorder.replay.live_pids().filter(others).collect())
            }
            Some(scope) => scope,
        };
        let has_gap = self.source.adapt(self.clock.now(), &scope);
        let now = self.elapsed();
        if let Some(waiting) = self.recorder.waiting.as_mut().filter(|_| has_gap) {
            waiting.threads.add_gap(now);
        }
    }
}
