//! What a session does after its last sample, and what it has to tell.

use std::io;
use std::time::Duration;

use super::{Recorded, Session, Subject, facts, polling};
use crate::launch::Launched;
use crate::spool;

impl Session<'_> {
    /// `outcome` is what [`run`](Self::run) returned.
    pub(super) fn end(mut self, outcome: io::Result<Option<String>>) -> Recorded {
        let shortage = facts::descriptor_note();
        let lost = self.sampler.disable();
        let duration = self.elapsed();
        let is_as_planned = self.time_left().is_zero() && !self.recorder.alarm.is_waiting();
        self.poll_processes();
        self.recorder.read_counters(duration.as_nanos() as u64, true);
        self.drain.stop();
        while let Some(batch) = self.drain.next_batch(Duration::MAX) {
            self.take(batch);
        }
        self.recorder.ask_runtimes_to_stop();
        if let Some(launched) = self.launched.as_mut().filter(|_| self.signals.is_ctrl_c()) {
            launched.allow_to_exit();
        }
        let settled = self.recorder.settle(duration.as_nanos() as u64);
        self.recorder.hear_triggers();
        let quality = self.recorder.replay.quality();
        quality.lost_samples = quality.lost_samples.max(lost);
        let quality = *quality;

        // After a failed write the files end in a torn row, past which nothing would be read.
        let flushed = self.recorder.flush(duration.as_nanos() as u64);
        let reason = outcome.and_then(|reason| settled.and(flushed).map(|()| reason)).unwrap_or_else(|error| {
            let (seconds, spool, cure) = (duration.as_secs_f64(), self.spool, spool::cure(&error));
            Some(format!("The capture ended after {seconds:.1} s, because {spool} could take no more: {error}. {cure}."))
        });
        let mut notes: Vec<_> =
            reason.into_iter().chain(self.launched.as_mut().map(Launched::outcome)).collect();
        notes.extend(self.sampler.notes(quality.lost_samples));
        notes.extend(self.detached_note);
        notes.extend(facts::quality_notes(quality, self.args.sampling.plan()));
        notes.extend(self.polling.as_ref().map(|_| polling::NOTE.to_owned()));
        notes.extend(shortage.into_iter().chain(self.recorder.runtimes.note()));
        notes.extend(self.recorder.alarm.is_waiting().then(|| "No trigger fired.".to_owned()));
        let alive = self.recorder.replay.live_pids();
        let sequel = is_as_planned.then(|| Subject::after(self.target, self.launched, alive));
        Recorded { files: self.recorder.finish(), notes, sequel }
    }
}
