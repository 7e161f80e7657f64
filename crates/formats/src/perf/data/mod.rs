//! `perf.data`, as a file or a pipe, replayed the way the collector replays live records.

mod build_ids;
mod clock;
mod compressed;
mod generated;
mod header;
mod machine;
mod order;
mod records;
mod tracepoints;

use std::path::Path;

use linux_perf_event_reader::{SampleFormat, SamplingPolicy};
use perfbridge_replay::{Architecture, Change, Mapping, Record, RecordKind, Replay, Settings, Task, Walked};
use perfbridge_symbolizer::{Detail, ModuleFinder, symbolize};
use perfbridge_trace::{Capture, ModuleKind, Sample, SymbolSource, Trace};

use self::generated::Generated;
use self::header::Header;
pub(crate) use self::header::is_perf_data;
use self::machine::Recorded;
use self::order::{Entry, Ordered};
use super::switches::Switches;
use super::views::{self, Series};
use crate::Error;
use crate::notes::{CUT_SHORT, note};
use crate::read::expansion::OuterSize;
use crate::read::input::{Input, Reading, Seekable};

/// The default of `kernel.perf_event_max_stack`.
const MAX_CHAIN: usize = 127;

pub(crate) fn read(mut input: Input<'_>) -> Result<Trace, Error> {
    let (path, Reading { finder, outer_size, .. }) = (input.path, input.reading);
    let (header, records) = if header::is_pipe(&input.head()?) {
        Header::of_pipe(input.stream(), outer_size)?
    } else {
        Header::of_file(input.seekable()?, outer_size)?
    };

    let mut ordered = Ordered::new(records, &header);
    // A replay must know from its start where the kernel lies, which some record before the first sample says.
    let mut prelude = Vec::new();
    while !prelude.last().is_some_and(|entry: &Entry| matches!(entry.record.kind, RecordKind::Sample(_))) {
        let no_samples = "it holds no samples; check that `perf record` took some, and ended by itself";
        prelude.push(ordered.next()?.ok_or_else(|| Error::Unsupported(no_samples.into()))?);
    }
    let mut import = Import::new(&header, &prelude, path, finder);
    prelude.into_iter().for_each(|entry| import.apply(entry));
    while let Some(entry) = ordered.next()? {
        import.apply(entry);
    }
    let mut trace = import.finish()?;
    if ordered.is_cut_short() {
        note(&mut trace, CUT_SHORT);
    }
    Ok(trace)
}

/// Passes on each executable mapping in a `perf.data` file, with its pid.
pub(crate) fn read_mappings(
    file: Box<dyn Seekable>,
    outer_size: &OuterSize,
    mut each: impl FnMut(u32, Mapping),
) -> Result<(), Error> {
    let (header, records) = Header::of_file(file, outer_size)?;
    let mut ordered = Ordered::new(records, &header);
    while let Some(entry) = ordered.next()? {
        if let RecordKind::Map(pid, mapping) = entry.record.kind {
            each(pid, mapping);
        }
    }
    Ok(())
}

struct Import<'a> {
    header: &'a Header,
    replay: Replay,
    machine: Recorded<'a>,
    generated: Generated<'a>,
    /// One for each of the header's events.
    series: Vec<Series>,
    switches: Switches,
    origin: u64,
    idle_samples: u64,
}

impl<'a> Import<'a> {
    fn new(
        header: &'a Header,
        prelude: &[Entry],
        path: Option<&'a Path>,
        finder: &'a dyn ModuleFinder,
    ) -> Self {
        let records = || prelude.iter().map(|entry| &entry.record);
        let kernel = records().find_map(|record| match &record.kind {
            RecordKind::Map(_, mapping) if mapping.path.starts_with("[kernel.kallsyms]") => Some(mapping),
            _ => None,
        });
        let first = &header.events[0].attributes;
        let settings = Settings {
            architecture: header.architecture().unwrap_or(Architecture::NATIVE),
            origin: records().map(|record| record.time).find(|&time| time > 0).unwrap_or(0),
            kernel_text: kernel.map(|mapping| mapping.file_offset).filter(|&address| address != 0),
            max_chain: Some(first.sample_max_stack.into()).filter(|&most| most > 0).unwrap_or(MAX_CHAIN),
        };
        let untimed = !first.sample_format.contains(SampleFormat::TIME);
        let series = header.events.iter().map(|event| match event.attributes.sampling_policy {
            SamplingPolicy::Frequency(rate) => Series { frequency: Some(rate), ..Series::default() },
            SamplingPolicy::Period(period) => Series { period: Some(period.get()), ..Series::default() },
            SamplingPolicy::NoSampling => Series::default(),
        });
        Self {
            header,
            replay: Replay::new(Capture { untimed, ..header.capture.clone() }, settings),
            generated: Generated::new(header, path, header.fits_this_machine()),
            machine: Recorded::new(header, kernel, path, settings.origin, finder),
            series: series.collect(),
            switches: Switches::default(),
            origin: settings.origin,
            idle_samples: 0,
        }
    }

    fn apply(&mut self, Entry { record, scheduling }: Entry) {
        let Record { task, time, .. } = record;
        if matches!(record.kind, RecordKind::Sample(_)) && !task.is_visible() {
            let time = time.saturating_sub(self.origin);
            scheduling.inspect(|&scheduling| self.switches.add_ownerless(scheduling, time));
            self.idle_samples += u64::from(scheduling.is_none());
            return;
        }
        self.machine.time = time.max(self.origin);
        self.replay.apply(record, &mut self.machine);
        for change in self.replay.changes.drain(..) {
            if let Change::MappedJitDump(pid, mapping) = change {
                self.generated.add_dump(pid, mapping.file_path());
            }
        }
        // No runtime is reporting methods, so no sample waits: this is the record's own.
        if let Some(walked) = self.replay.next_sample() {
            let sample = self.sample(&walked, task);
            let event = walked.event as usize;
            let series = &mut self.series[event];
            let is_clock = views::is_clock(&self.header.events[event].name);
            self.switches.running(
                task.tid,
                sample.time,
                walked.period.or(series.period).filter(|_| is_clock),
            );
            scheduling.inspect(|&scheduling| self.switches.add(scheduling, Some(task.tid), sample));
            series.lacks_periods |= walked.period.is_none();
            series.samples.push(sample);
        }
    }

    fn sample(&mut self, walked: &Walked, task: Task) -> Sample {
        let (trace, time) = (&mut self.replay.trace, walked.time.saturating_add(self.origin));
        let stack = walked.frames.iter().fold(None, |caller, &raw| {
            let frame = self.generated.frame(trace, task.pid, raw, time);
            Some(trace.stacks.call(caller, frame))
        });
        let weight = walked.period.unwrap_or(1).try_into().unwrap_or(i64::MAX);
        Sample { time: walked.time, weight, thread: walked.thread, stack, cpu: walked.cpu }
    }

    fn finish(self) -> Result<Trace, Error> {
        let mut trace = self.replay.trace;
        symbolize(&mut trace, &self.machine, Detail::Names);
        let events = self.header.events.iter().map(|event| event.name.as_str()).zip(self.series).collect();
        views::add(&mut trace, events, self.switches, None);
        if trace.views.is_empty() {
            return Err(Error::Unsupported(
                "its only samples are of idle CPUs or of other pid namespaces".into(),
            ));
        }
        views::count_time_from(&mut trace, 0);

        if self.idle_samples > 0 {
            let count = self.idle_samples;
            note(
                &mut trace,
                &format!("Samples of idle CPUs or of other pid namespaces are left out: {count}."),
            );
        }
        let notes = [missing_files(&trace), self.generated.note()];
        notes.iter().flatten().for_each(|text| note(&mut trace, text));
        Ok(trace)
    }
}

/// The note on the modules whose files were not found, if there are any.
fn missing_files(trace: &Trace) -> Option<String> {
    let mut missing = trace.modules.rows().iter().filter(|module| {
        matches!(module.kind, ModuleKind::Opaque | ModuleKind::Kernel)
            && !matches!(&*module.path, "jit" | "[vdso]" | "[vsyscall]")
            && matches!(module.symbols, SymbolSource::Missing(_))
    });
    let first = &missing.next()?.name;
    let others = match missing.count() {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    Some(format!(
        "perf.data holds no names, and the recorded build of {first}{others} is not here, or cannot be told from \
         another. Their names cannot be added to an archive later. Convert perf.data itself on the machine that \
         recorded it, or with --symbol-path; `perf record -k 1 --buildid-mmap` identifies the most files."
    ))
}
