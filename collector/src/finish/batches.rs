//! Turns the spool's samples into the archive's, a bounded batch at a time.

use std::io::{self, Write};

use perfbridge_archive::SampleWriter;
use perfbridge_trace::{FrameId, Sample, StackId, ThreadId, Trace};
use rustc_hash::FxHashMap;

use super::dynamic::DynamicCode;
use super::summary::Tally;
use crate::spool::{self, Spool};

/// A batch ends at this many samples or stack nodes, which take about 5 MB.
const BATCH_SIZE: usize = 100_000;

pub(super) fn write(
    spool: &Spool,
    trace: &mut Trace,
    code: &mut DynamicCode,
    out: impl Write,
) -> io::Result<Tally> {
    let mut writer = SampleWriter::new(out);
    let mut tally = Tally::default();
    // Each thread's previous stack, so that the frames which it shares with the next are not interned again.
    let mut last_stacks = FxHashMap::<ThreadId, Vec<(FrameId, StackId)>>::default();
    let (mut frames, mut end) = (Vec::new(), 0);
    spool::for_each_sample(spool, trace, |trace, spooled, raw, _| {
        code.resolve(trace, spooled, raw, &mut frames);
        let path = last_stacks.entry(spooled.thread).or_default();
        path.truncate(path.iter().zip(&frames).take_while(|((old, _), new)| old == *new).count());
        for &frame in &frames[path.len()..] {
            path.push((frame, trace.stacks.call(path.last().map(|&(_, caller)| caller), frame)));
        }
        let sample = Sample {
            time: spooled.time,
            weight: spooled.weight.try_into().unwrap_or(i64::MAX),
            thread: spooled.thread,
            stack: path.last().map(|&(_, stack)| stack),
            cpu: spooled.cpu,
        };
        end = end.max(sample.time);
        tally.add(spooled, &frames);
        let samples = &mut trace.views[usize::from(spooled.view)].samples;
        samples.push(sample);
        if samples.len().max(trace.stacks.len()) >= BATCH_SIZE {
            last_stacks.clear();
            flush(trace, &mut writer)?;
        }
        Ok(())
    })?;
    flush(trace, &mut writer)?;
    writer.finish()?;
    let capture = &mut trace.captures[Trace::only_capture()];
    capture.duration = capture.duration.max(end);
    Ok(tally)
}

fn flush(trace: &mut Trace, writer: &mut SampleWriter<impl Write>) -> io::Result<()> {
    trace.views.iter_mut().for_each(|view| view.samples.sort_by_key(|sample| sample.time));
    writer.write_batch(&trace.stacks, &trace.views)?;
    trace.stacks = Default::default();
    trace.views.iter_mut().for_each(|view| view.samples = Vec::new());
    Ok(())
}
