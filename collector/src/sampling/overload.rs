//! Tells a collector that cannot keep up from one that was held up once, as by Ctrl+Z.

use perfbridge_replay::{Record, RecordKind};

const WINDOW: u64 = 1_000_000_000;

/// Counts samples and losses over the current second.
pub(super) struct Overload {
    cpu_count: usize,
    window_start: u64,
    samples: u64,
    lost: u64,
    overflows: usize,
}

impl Overload {
    pub(super) fn new(cpu_count: usize) -> Self {
        Self { cpu_count, window_start: 0, samples: 0, lost: 0, overflows: 0 }
    }

    pub(super) fn observe(&mut self, record: &Record) {
        if record.time.saturating_sub(self.window_start) > WINDOW {
            *self = Self { window_start: record.time, ..Self::new(self.cpu_count) };
        }
        match record.kind {
            RecordKind::Sample(_) => self.samples += 1,
            RecordKind::Lost(count) => {
                self.lost += count;
                self.overflows += 1;
            }
            _ => {}
        }
    }

    /// One delay overflows each ring once. More than that, costing over 5% of the samples, will go on.
    pub(super) fn is_sustained(&self) -> bool {
        self.overflows > self.cpu_count + 2 && self.lost * 20 > self.samples
    }
}
