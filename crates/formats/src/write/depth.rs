//! Refuses to spell out stacks that are cheap only while they share their callers.

use perfbridge_trace::{NamedStacks, StackId, Stacks, Trace};

use super::Format;
use super::totals::{Totals, path_sums, slot};
use crate::{Error, limits};

pub(super) fn check_stacks(format: Format, named: &NamedStacks) -> Result<(), Error> {
    match format {
        Format::Archive | Format::Speedscope | Format::Chrome => {
            check(&named.stacks, named.samples.iter().map(|sample| sample.stack))
        }
        Format::Folded | Format::Pprof => {
            check(&named.stacks, Totals::new(named).iter().map(|(stack, _)| stack))
        }
        Format::PerfViewXml | Format::PerfViewXmlZip | Format::Svg | Format::Firefox => Ok(()),
    }
}

pub(super) fn check_trace(trace: &Trace) -> Result<(), Error> {
    check(&trace.stacks, trace.views.iter().flat_map(|view| &view.samples).map(|sample| sample.stack))
}

fn check<F: Copy>(stacks: &Stacks<F>, written: impl Iterator<Item = Option<StackId>>) -> Result<(), Error> {
    let depths = path_sums(stacks, |_| 1);
    let (count, frames) =
        written.fold((0, 0), |(count, frames), stack| (count + 1, frames + depths[slot(stack)] as u64));
    if frames > limits::ALWAYS_SPELLED.max(count * limits::MEAN_DEPTH) {
        Err(Error::TooManyFrames)
    } else {
        Ok(())
    }
}
