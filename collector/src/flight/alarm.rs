//! Whether a trigger has fired, and what that means for the capture.

use perfbridge_clr::calendar::iso_8601;
use perfbridge_trace::{Marker, MarkerKind, ProcessId, Trace};

use super::attaching::Attaching;
use super::{Fired, Flight, Sighting, Trigger};
use crate::cli::Size;
use crate::console;
use crate::counters::{Measure, Reading};
use crate::spool::{Entry, Journal};

#[derive(Default)]
pub(crate) struct Alarm {
    triggers: Vec<Trigger>,
    delay: u64,
    attaching: Attaching,
    /// When the first trigger fired, on the collector's clock.
    fired_at: Option<u64>,
}

impl Alarm {
    pub(crate) fn new(flight: Option<Flight>) -> Self {
        flight.map_or_else(Self::default, |Flight { triggers, delay, .. }| Self {
            triggers,
            delay: delay.as_nanos().try_into().unwrap_or(u64::MAX),
            ..Self::default()
        })
    }

    /// The capture began at `origin`. The collector's own work fires nothing.
    pub(crate) fn check_readings(
        &mut self,
        readings: &[Reading],
        (trace, origin): (&Trace, u64),
        journal: &mut Journal,
    ) {
        for &Reading { process, time, ref values } in readings {
            let Some(pid) = trace.processes[process].pid.filter(|&pid| pid != std::process::id()) else {
                continue;
            };
            for &(measure, value) in values {
                let mut check =
                    |sighting| self.triggers.iter_mut().find_map(|it| it.check(&sighting, origin + time));
                let fired = match measure {
                    Measure::Cpu => check(Sighting::Cpu(value))
                        .filter(|_| check(Sighting::Cpu(self.attaching.own_cpu(pid, time, value))).is_some()),
                    Measure::ResidentMemory => check(Sighting::Resident(Size(value as u64))),
                    _ => None,
                };
                if let Some(fired) = fired {
                    self.raise(fired, process, (trace, origin), journal);
                }
            }
        }
    }

    /// Tells the user and the archive, unless another was first.
    pub(crate) fn raise(
        &mut self,
        fired: Fired,
        process: ProcessId,
        (trace, origin): (&Trace, u64),
        journal: &mut Journal,
    ) {
        if self.fired_at.is_some() {
            return;
        }
        let Fired { condition, observed, time } = fired;
        let time = self.fired_at.insert(time.max(origin)).saturating_sub(origin);
        let started_at = trace.captures[Trace::only_capture()].started_at.unwrap_or(0);
        let culprit = &trace.processes[process];
        let note = format!(
            "Trigger '{condition}' fired at {} in {} ({}): {}.",
            iso_8601(started_at.saturating_add_unsigned(time)),
            culprit.name,
            culprit.pid.unwrap_or_default(),
            observed.trim_end_matches('.')
        );
        console::say(&note);
        journal.add(&Entry::Note(note));
        let kind = MarkerKind::Trigger { condition, observed };
        journal.add(&Entry::Marker(Marker { time, duration: 0, process: Some(process), thread: None, kind }));
    }

    /// When the capture is to end, on the collector's clock.
    pub(crate) fn deadline(&self) -> Option<u64> {
        Some(self.fired_at?.saturating_add(self.delay))
    }

    pub(crate) fn is_waiting(&self) -> bool {
        !self.triggers.is_empty() && self.fired_at.is_none()
    }
}
