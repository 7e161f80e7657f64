//! `converter stats`.

mod counters;
mod exceptions;
mod gc;
mod jit;
mod page;

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use anyhow::Result;
use perfbridge_analysis::{Field, Pattern, Query, Window};
use perfbridge_clr::{Topic, record_attachments};
use perfbridge_trace::{Counter, Marker, Process, ProcessId, Trace};
use serde::Serialize;

use self::page::Page;
use crate::console::{self, ScopeArgs};
use crate::exit::WrongUsage;
use crate::input::{read, warn_of_losses};

/// The rows of a list in text, unless `--top` says otherwise.
const DEFAULT_TOP: usize = 40;

/// Print each process's garbage collections, compilations, exceptions or counters
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  converter stats gc shop.trace.zip
  converter stats jit shop.trace.zip --match Orders --top 10
  converter stats counters shop.trace.zip --json")]
pub(crate) struct Args {
    /// What to print
    kind: Kind,

    /// An archive, a .nettrace file or an ETL capture
    input: PathBuf,

    /// Only N rows of each list, or all for 0 [default: 40 as text, all as JSON]
    #[arg(long, value_name = "N")]
    top: Option<usize>,

    /// Only the methods, exception types or counters that match PAT
    #[arg(long = "match", value_name = "PAT")]
    name: Option<String>,

    /// Print one JSON document
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    scope: ScopeArgs,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Kind {
    /// Each collection's generation, reason, pause and sizes, with totals and percentiles
    Gc,
    /// The methods that were compiled, with their tiers and times
    Jit,
    /// The exceptions that were thrown, by type and message
    Exceptions,
    /// CPU, memory and the runtime's counters over time
    Counters,
}

/// One kind of statistics, of one process. Serialized, it is that process's part of the JSON document.
trait Statistics: Serialize + Sized {
    const TOPIC: Topic;
    /// What it is about, in the plural.
    const SUBJECT: &str;

    /// `None` if there is nothing to tell.
    fn gather(findings: &Findings<'_>, top: usize) -> Option<Self>;

    fn write(&self, page: &mut Page<'_>) -> io::Result<()>;
}

/// What a capture has of one process, within the window.
#[derive(Default)]
struct Findings<'a> {
    markers: Vec<&'a Marker>,
    counters: Vec<Counter>,
    /// The nanoseconds for which the process was observed.
    duration: u64,
}

#[derive(Serialize)]
struct Section<'a, S> {
    name: &'a str,
    pid: Option<u32>,
    arguments: &'a str,
    /// Only where several were merged.
    #[serde(skip_serializing_if = "Option::is_none")]
    capture: Option<&'a str>,
    duration_ms: f64,
    #[serde(flatten)]
    statistics: S,
}

#[derive(Serialize)]
struct Document<'a, S> {
    processes: Vec<Section<'a, S>>,
    lost_events: u64,
}

pub(crate) fn run(args: Args) -> Result<()> {
    match args.kind {
        Kind::Gc if args.name.is_some() => {
            Err(WrongUsage("collections have no names for --match".into()).into())
        }
        Kind::Gc => print::<gc::Collections>(&args),
        Kind::Jit => print::<jit::Compilations>(&args),
        Kind::Exceptions => print::<exceptions::Exceptions>(&args),
        Kind::Counters => print::<counters::Counters>(&args),
    }
}

fn print<S: Statistics>(args: &Args) -> Result<()> {
    let mut pattern = args.name.as_ref().map(|text| Pattern::new(Field::Name, text)).transpose()?;
    let top = match args.top {
        None if !args.json => DEFAULT_TOP,
        None | Some(0) => usize::MAX,
        Some(top) => top,
    };
    let mut trace = read(&args.input)?;
    record_attachments(&mut trace, S::TOPIC);
    let window = Window::new(&trace, &args.scope.query())?;
    let findings =
        findings(&trace, &window, |name| pattern.as_mut().is_none_or(|pattern| pattern.matches(name)));

    let section = |(&id, findings): (&ProcessId, &Findings<'_>)| {
        let process = &trace.processes[id];
        Some(Section {
            statistics: S::gather(findings, top)?,
            name: &process.name,
            pid: process.pid,
            arguments: &process.arguments,
            capture: (trace.captures.len() > 1).then(|| trace.captures[process.capture].name.as_str()),
            duration_ms: milliseconds(findings.duration),
        })
    };
    let document = Document {
        processes: findings.iter().filter_map(section).collect(),
        lost_events: sum(trace.captures.rows().iter().map(|capture| capture.quality.lost_events)),
    };
    if args.json {
        console::print_json(&document)?;
    } else {
        console::print(|out| write(&document.processes, &mut Page::new(out)))?;
    }
    warn_of_losses(&trace);
    if document.processes.is_empty() {
        warn_of_nothing::<S>(args, &trace);
    }
    Ok(())
}

fn findings<'a>(
    trace: &'a Trace,
    window: &Window,
    mut is_named: impl FnMut(&str) -> bool,
) -> BTreeMap<ProcessId, Findings<'a>> {
    use perfbridge_trace::MarkerKind::{Exception, Jit};
    let mut all = BTreeMap::<_, Findings<'_>>::new();
    for marker in trace.markers.iter().filter(|marker| window.has_time(marker.time)) {
        let is_wanted = match &marker.kind {
            Jit { method, .. } => is_named(method),
            Exception { type_name, .. } => is_named(type_name),
            _ => true,
        };
        if let Some(process) = marker.process.filter(|_| is_wanted) {
            all.entry(process).or_default().markers.push(marker);
        }
    }
    for counter in trace.counters.iter().filter(|counter| is_named(&counter.name)) {
        let mut counter = counter.clone();
        counter.points.retain(|&(time, _)| window.has_time(time));
        all.entry(counter.process).or_default().counters.push(counter);
    }
    all.retain(|&process, _| window.has_process(process));
    for (&process, findings) in &mut all {
        findings.duration = observed(trace, &trace.processes[process], window);
    }
    all
}

/// The time that the process's life, its capture and the window have in common.
fn observed(trace: &Trace, process: &Process, window: &Window) -> u64 {
    let times = window.times().unwrap_or(0..u64::MAX);
    let end = process.end.unwrap_or(u64::MAX).min(trace.captures[process.capture].duration).min(times.end);
    end.saturating_sub(process.start.unwrap_or(0).max(times.start))
}

fn write<S: Statistics>(sections: &[Section<'_, S>], page: &mut Page<'_>) -> io::Result<()> {
    for section in sections {
        let pid = section.pid.map_or(String::new(), |pid| format!(" ({pid})"));
        let capture = section.capture.map_or(String::new(), |capture| format!("{capture}: "));
        page.title(&format!("{capture}{}{pid} {}", section.name, section.arguments))?;
        section.statistics.write(page)?;
    }
    Ok(())
}

fn warn_of_nothing<S: Statistics>(args: &Args, trace: &Trace) {
    let is_narrowed = args.scope.query() != Query::default() || args.name.is_some();
    let recorder = match trace.captures.rows() {
        [capture] if capture.recorder == "ETW" && S::TOPIC != Topic::Counters => {
            "PerfView collect".to_owned()
        }
        _ => format!("collector collect --runtime-events {}", S::TOPIC.as_str()),
    };
    console::warn(format_args!(
        "{}{} has no {}: there were none, or they were not recorded; `{recorder}` records them",
        if is_narrowed { "this part of " } else { "" },
        args.input.display(),
        S::SUBJECT,
    ));
}

fn milliseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e6
}

fn sum(values: impl Iterator<Item = u64>) -> u64 {
    values.fold(0, u64::saturating_add)
}
