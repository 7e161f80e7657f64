//! `perf.data`, as a file or a pipe, replayed the way the collector replays live records.

mod build_ids;
mod clock;
mod compressed;
mod generated;
mod header;
mod injected;
mod machine;
mod order;
mod records;
mod switch_records;
mod tracepoints;

use std::path::Path;

use linux_perf_event_reader::{AttrFlags, SampleFormat, SamplingPolicy};
use perfbridge_replay::{
    Architecture, Change, Mapping, RawFrame, Record, RecordKind, Replay, Settings, Task, Walked,
};
use perfbridge_symbolizer::{Detail, ModuleFinder, symbolize};
use perfbridge_trace::{Capture, ModuleKind, Sample, StackId, SymbolSource, Trace, Unit, View, ViewKind};

use self::generated::Generated;
use self::header::Header;
pub(crate) use self::header::is_perf_data;
use self::machine::Recorded;
use self::order::{Entry, Ordered};
use self::switch_records::SwitchRecords;
use super::switches::{Scheduling, Switches};
use super::views::{self, Series};
use crate::Error;
use crate::notes::{CUT_SHORT, note, warn};
use crate::read::beside::Beside;
use crate::read::expansion::OuterSize;
use crate::read::input::{Input, Reading, Seekable};

/// The default of `kernel.perf_event_max_stack`.
const MAX_CHAIN: usize = 127;

pub(crate) fn read(mut input: Input<'_>) -> Result<Trace, Error> {
    let (path, Reading { finder, outer_size, beside, .. }) = (input.path, input.reading);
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
    let mut import = Import::new(&header, &prelude, (path, beside), finder);
    prelude.into_iter().for_each(|entry| import.apply(entry));
    while let Some(entry) = ordered.next()? {
        import.apply(entry);
    }
    let mut trace = import.finish()?;
    let quality = &mut trace.captures[Trace::only_capture()].quality;
    quality.lost_samples = ordered.lost.total(quality.lost_samples);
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
    /// They take the place of the tracepoints in `switches`.
    switch_records: Option<SwitchRecords>,
    origin: u64,
    idle_samples: u64,
}

impl<'a> Import<'a> {
    fn new(
        header: &'a Header,
        prelude: &[Entry],
        (path, beside): (Option<&'a Path>, &'a dyn Beside),
        finder: &'a dyn ModuleFinder,
    ) -> Self {
        // A jitdump goes back to the start of its process, long before the recording's.
        let is_injected = |record: &&Record| matches!(&record.kind, RecordKind::Map(_, it) if injected::jitdump_of(it).is_some());
        let records = || prelude.iter().map(|entry| &entry.record).filter(|record| !is_injected(record));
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
        let mut replay = Replay::new(Capture { untimed, ..header.capture.clone() }, settings);
        let has_switches =
            header.events.iter().any(|it| it.attributes.flags.contains(AttrFlags::CONTEXT_SWITCH));
        Self {
            header,
            switch_records: (has_switches && !untimed).then(|| SwitchRecords::new(&mut replay.trace)),
            replay,
            generated: Generated::new(header, beside),
            machine: Recorded::new(header, kernel, path, settings.origin, finder),
            series: series.collect(),
            switches: Switches::default(),
            origin: settings.origin,
            idle_samples: 0,
        }
    }

    fn apply(&mut self, Entry { record, scheduling }: Entry) {
        let Record { task, time, .. } = record;
        let elapsed = time.saturating_sub(self.origin);
        if let Some(records) = &mut self.switch_records {
            records.end = records.end.max(elapsed);
            records.threads.advance(elapsed);
            scheduling.inspect(|&scheduling| records.add_scheduling(scheduling, task, elapsed));
        }
        if matches!(record.kind, RecordKind::Sample(_)) && !task.is_visible() {
            scheduling.inspect(|&scheduling| self.switches.add_ownerless(scheduling, elapsed));
            self.idle_samples += u64::from(scheduling.is_none());
            return;
        }
        self.machine.time = time.max(self.origin);
        if let RecordKind::Sample(sample) = &record.kind
            && let Some(&address) = sample.user_chain.first()
        {
            for mapping in self.generated.dropped_mappings(task.pid, address) {
                self.replay
                    .apply(Record { kind: RecordKind::Map(task.pid, mapping), ..record }, &mut self.machine);
            }
        }
        if let RecordKind::Map(pid, mapping) = record.kind {
            for mapping in self.generated.original_mappings(pid, time, mapping) {
                self.replay
                    .apply(Record { kind: RecordKind::Map(pid, mapping), ..record }, &mut self.machine);
            }
        } else if let Some(records) = &mut self.switch_records {
            records.threads.apply(record, &mut self.replay, &mut self.machine);
        } else {
            self.replay.apply(record, &mut self.machine);
        }
        for change in self.replay.changes.drain(..) {
            if let Change::MappedJitDump(pid, mapping) = change {
                self.generated.add_dump(pid, mapping.file_path());
            }
        }
        // No runtime is reporting methods, so no sample waits: this is the record's own.
        if let Some(walked) = self.replay.next_sample() {
            self.add_sample(walked, task, scheduling);
        }
    }

    fn add_sample(&mut self, mut walked: Walked, task: Task, scheduling: Option<Scheduling>) {
        let event = &self.header.events[walked.event as usize];
        // A stack that was not recorded is not broken.
        if !event.has_stacks() {
            walked.frames.drain(..walked.frames.len().saturating_sub(1));
        }
        let stack = self.stack(&walked.frames, task.pid, walked.time);
        let weight = walked.period.unwrap_or(1).try_into().unwrap_or(i64::MAX);
        let sample = Sample::new(walked.time, weight, walked.thread, stack).on_cpu(walked.cpu);
        let series = &mut self.series[walked.event as usize];
        series.lacks_periods |= walked.period.is_none();
        series.samples.push(sample);
        if let Some(records) = &mut self.switch_records {
            return records.add_sample(&event.name, walked);
        }
        let cpu_time = walked.period.or(series.period).filter(|_| views::is_clock(&event.name));
        self.switches.running(task.tid, sample.time, cpu_time);
        scheduling.inspect(|&scheduling| self.switches.add(scheduling, Some(task.tid), sample));
    }

    fn stack(&mut self, frames: &[RawFrame], pid: u32, elapsed: u64) -> Option<StackId> {
        let (trace, time) = (&mut self.replay.trace, elapsed.saturating_add(self.origin));
        frames.iter().fold(None, |caller, &raw| {
            let frame = self.generated.frame((trace, &mut self.machine), pid, raw, time);
            Some(trace.stacks.call(caller, frame))
        })
    }

    /// The view that the switch records give, if there are any.
    fn thread_time(&mut self) -> Option<View> {
        let SwitchRecords { mut threads, end, .. } = self.switch_records.take()?;
        // The samples do not tell it, since the last moments may be part of a sum that starts earlier.
        let duration = &mut self.replay.trace.captures[Trace::only_capture()].duration;
        *duration = end.saturating_add(1).max(*duration);
        threads.finish(end.saturating_add(1));
        let samples = threads.take_intervals().map(|(interval, frames)| {
            let trace = &self.replay.trace;
            let pid = trace.processes[trace.threads[interval.thread].process].pid.unwrap_or_default();
            interval.to_sample(self.stack(&frames, pid, interval.stack_time))
        });
        Some(View::new(ViewKind::ThreadTime, Unit::Nanoseconds, samples.collect()))
    }

    fn finish(mut self) -> Result<Trace, Error> {
        let thread_time = self.thread_time();
        let mut trace = self.replay.trace;
        symbolize(&mut trace, &self.machine, Detail::Names);
        let events = self.header.events.iter().map(|event| event.name.as_str()).zip(self.series).collect();
        views::add(&mut trace, events, self.switches, None);
        if trace.views.is_empty() {
            return Err(Error::Unsupported(
                "its only samples are of idle CPUs or of other pid namespaces".into(),
            ));
        }
        trace.views.extend(thread_time.filter(|view| trace.view(&view.kind).is_none()));
        views::count_time_from(&mut trace, 0);

        if self.idle_samples > 0 {
            let count = self.idle_samples;
            warn(
                &mut trace,
                "idle-samples",
                format!("Samples of idle CPUs or of other pid namespaces are left out: {count}."),
            );
        }
        for (code, message) in
            [("missing-files", missing_files(&trace)), ("no-perf-map", self.generated.note())]
        {
            if let Some(message) = message {
                warn(&mut trace, code, message);
            }
        }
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
