//! The two forms of the list. Both are written as the events come, since there may be millions.

use std::io::{self, Write};

use perfbridge_clr::{Event, Fields};
use perfbridge_trace::Guid;
use perfbridge_trace::terminal::printable;
use serde::Serialize;

/// An event, with its place in the capture.
pub(super) struct Placed<'a> {
    /// Nanoseconds from the capture's start.
    pub(super) time: i64,
    pub(super) process: Option<&'a str>,
    pub(super) pid: Option<u32>,
    pub(super) tid: u64,
    pub(super) event: &'a Event<'a>,
}

#[derive(Serialize)]
struct Object<'a> {
    time_ms: f64,
    process: Option<&'a str>,
    pid: Option<u32>,
    tid: u64,
    provider: &'a str,
    id: u32,
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    activity: Option<Guid>,
    fields: Fields<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Form {
    Text,
    Json,
}

impl Form {
    pub(super) fn write(self, out: &mut dyn Write, placed: &Placed<'_>, is_first: bool) -> io::Result<()> {
        let &Placed { time, process, pid, tid, event } = placed;
        let time_ms = time as f64 / 1e6;
        match self {
            Self::Text => {
                if is_first {
                    writeln!(out, "{:>12}  {:<24}  {:>7}  Event", "Time ms", "Process", "Thread")?;
                }
                let id = pid.map_or(String::new(), |pid| format!(" ({pid})"));
                let process = format!("{}{id}", printable(process.unwrap_or_default()));
                writeln!(out, "{time_ms:>12.3}  {:<24}  {tid:>7}  {event}", process.trim_start())
            }
            Self::Json => {
                out.write_all(if is_first { b"{\"events\": [\n" } else { b",\n" })?;
                let object = Object {
                    time_ms,
                    process,
                    pid,
                    tid,
                    provider: event.metadata.provider.name(),
                    id: event.metadata.id,
                    name: &event.metadata.name,
                    activity: Some(event.activity).filter(|&activity| activity != Guid::default()),
                    fields: event.fields(),
                };
                Ok(serde_json::to_writer(out, &object)?)
            }
        }
    }

    pub(super) fn finish(self, out: &mut dyn Write, is_empty: bool) -> io::Result<()> {
        match self {
            Self::Text => Ok(()),
            Self::Json => writeln!(out, "{}]}}", if is_empty { "{\"events\": [" } else { "\n" }),
        }
    }
}
