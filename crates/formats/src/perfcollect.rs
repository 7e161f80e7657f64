//! perfcollect's archive: `perf script` text, beside the map files that name its managed frames.

use perfbridge_trace::Trace;

use crate::Error;
use crate::notes::note;
use crate::perf::data;
use crate::perf::script::{self, Context, MapFiles};
use crate::read::expansion::OuterSize;
use crate::read::input::spooled;
use crate::read::zipped::Zipped;

pub(crate) const ONLY_LTTNG: &str = "it holds only LTTng events, and no CPU samples. PerfView on Windows shows \
                                     those events; for stacks, record again with perf enabled";

pub(crate) fn has_lttng(zip: &Zipped<'_>) -> bool {
    let is_trace =
        |path: &str| path.ends_with("/metadata") && (path.contains("/ust/") || path.contains("/kernel/"));
    zip.find(|path| is_trace(path) || path.contains("lttngtrace/")).is_some()
}

/// `None` if the zip file has no text of samples.
pub(crate) fn read(zip: &mut Zipped<'_>, outer_size: &OuterSize) -> Result<Option<Trace>, Error> {
    let Some(samples) = zip.find(|path| path.ends_with(".data.txt")) else { return Ok(None) };
    if zip.open(samples)?.1 == 0 {
        return Ok(None);
    }
    let mut maps = MapFiles::default();
    let map_files = zip.files().map(|(index, path)| (index, path.to_lowercase()));
    for (index, path) in map_files.filter(|(_, path)| path.ends_with(".map")).collect::<Vec<_>>() {
        maps.add(&path, &zip.bytes(index)?)?;
    }
    if let Some(data) =
        zip.find(|path| path.rsplit('/').next() == Some("perf.data")).filter(|_| !maps.is_empty())
    {
        // The text stands without it, and only has fewer names if it is damaged.
        let mut read = || {
            data::read_mappings(spooled(zip.open(data)?.0)?, outer_size, |pid, it| maps.add_mapping(pid, it))
        };
        let _ = read();
    }
    let log = zip.find(|path| path.ends_with("perfcollect.log")).map(|log| zip.bytes(log)).transpose()?;
    let frequency = log.and_then(|log| frequency(&String::from_utf8_lossy(&log)));
    let context = Context { frequency, maps };

    let name = zip.name(samples).to_owned();
    let mut trace = script::read(zip.open(samples)?.0, context).map_err(|error| error.in_entry(&name))?;
    trace.captures[Trace::only_capture()].recorder = "perfcollect".into();
    if has_lttng(zip) {
        note(&mut trace, "The archive's LTTng events are not read. PerfView on Windows shows them.");
    }
    Ok(Some(trace))
}

/// The `-F` of the `perf record` command in the log.
fn frequency(log: &str) -> Option<u64> {
    let option = |line: &str| line.split_once(" -F")?.1.split_whitespace().next()?.parse().ok();
    log.lines().filter(|line| line.contains(" record ")).find_map(option)
}
