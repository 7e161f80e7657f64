//! The scheduler's tracepoints, whose layout the file describes because it differs between kernels.

use memchr::memmem;

use crate::bytes::number;
use crate::perf::switches::Scheduling;

/// The bits of `prev_state` that are set if the thread cannot run, and those that are if it never will again.
const NOT_RUNNABLE: u64 = 0xff;
const DEAD: u64 = 0x70;

/// Each tracepoint's id, and the offsets of the fields that are read.
#[derive(Default)]
pub(super) struct Tracepoints {
    switch: Option<(u64, [usize; 3])>,
    wakeup: Option<(u64, [usize; 1])>,
}

impl Tracepoints {
    pub(super) fn parse(formats: &[u8]) -> Self {
        Self {
            switch: layout(formats, "sched_switch", ["prev_pid", "prev_state", "next_pid"]),
            wakeup: layout(formats, "sched_wakeup", ["pid"]),
        }
    }

    pub(super) fn is_scheduling(&self, id: u64) -> bool {
        [self.switch.map(|it| it.0), self.wakeup.map(|it| it.0)].contains(&Some(id))
    }

    /// What a sample of the tracepoint with this id says.
    pub(super) fn read(&self, id: u64, fields: &[u8]) -> Option<Scheduling> {
        let field = |offset| number(fields, offset, 4);
        if let Some((_, [previous, state, next])) = self.switch.filter(|switch| switch.0 == id) {
            let state = match field(state)? {
                state if state & NOT_RUNNABLE == 0 => b'R',
                state if state & DEAD != 0 => b'X',
                _ => b'S',
            };
            return Some(Scheduling::Switch {
                previous: field(previous)? as u32,
                state,
                next: field(next)? as u32,
            });
        }
        let (_, [woken]) = self.wakeup.filter(|wakeup| wakeup.0 == id)?;
        Some(Scheduling::Wakeup(field(woken)? as u32))
    }
}

/// Reads `name: NAME`, `ID: 361` and lines such as `field:pid_t prev_pid;<tab>offset:24;`.
fn layout<const N: usize>(formats: &[u8], name: &str, fields: [&str; N]) -> Option<(u64, [usize; N])> {
    let format = &formats[memmem::find(formats, format!("name: {name}\n").as_bytes())?..];
    let format = String::from_utf8_lossy(&format[..memmem::find(format, b"print fmt:")?]);
    let after = |key: &str| format.split_once(key)?.1.split([';', '\n']).next()?.parse::<usize>().ok();
    let offsets: Option<Vec<_>> = fields.iter().map(|field| after(&format!(" {field};\toffset:"))).collect();
    Some((after("\nID: ")? as u64, offsets?.try_into().ok()?))
}
