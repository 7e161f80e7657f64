//! The map files that name what perf could not: perf maps, and crossgen maps with their `perfinfo`.

use std::io;

use perfbridge_symbolizer::CrossgenMap;
use perfbridge_symbolizer::jit::{self, MappedCode};
use perfbridge_trace::{FrameId, Guid, Trace};
use rustc_hash::FxHashMap;

use crate::read::text;

/// A line of `perfinfo-PID.map`: `ImageLoad;path;{MVID};base;`. Old runtimes give no base.
struct Image {
    mvid: Guid,
    base: Option<u64>,
}

#[derive(Default)]
pub(crate) struct MapFiles {
    /// By pid.
    generated: FxHashMap<u32, MappedCode>,
    /// By pid and file name.
    images: FxHashMap<(u32, String), Image>,
    by_mvid: FxHashMap<Guid, CrossgenMap>,
}

impl MapFiles {
    /// Adds the file at `path`, which is in lower case, if its name is that of a map.
    pub(crate) fn add(&mut self, path: &str, bytes: &[u8]) -> io::Result<()> {
        let stem = file_name(path).trim_end_matches(".map");
        let pid = |prefix| stem.strip_prefix(prefix)?.parse::<u32>().ok();
        if let Some(pid) = pid("perf-") {
            let code = self.generated.entry(pid).or_default();
            jit::read_perf_map(bytes, |entry| code.add(entry))?;
        } else if let Some(pid) = pid("perfinfo-") {
            let text = text::all(bytes)?;
            let lines = String::from_utf8_lossy(&text);
            self.images.extend(lines.lines().filter_map(image).map(|(name, image)| ((pid, name), image)));
        } else if let Some(mvid) = stem.rsplit('.').next().and_then(|last| last.parse().ok()) {
            self.by_mvid.insert(mvid, CrossgenMap::parse(bytes));
        }
        Ok(())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.generated.is_empty() && self.by_mvid.is_empty()
    }

    /// The method at `address` in the image that process `pid` has at `path`.
    pub(super) fn precompiled(&self, pid: u32, path: &str, address: u64) -> Option<String> {
        let image = self.images.get(&(pid, file_name(path).to_owned()))?;
        // Some versions of perf print the address in the process, and others the one in the file.
        let relative = image.base.and_then(|base| address.checked_sub(base)).unwrap_or(address);
        self.by_mvid.get(&image.mvid)?.name_at(relative.try_into().ok()?)
    }

    pub(super) fn generated(&mut self, trace: &mut Trace, pid: u32, address: u64) -> Option<FrameId> {
        self.generated.get_mut(&pid)?.frame(trace, address, 0)
    }
}

fn image(line: &str) -> Option<(String, Image)> {
    let mut fields = line.trim().split(';').skip(1);
    let (path, mvid) = (fields.next()?, fields.next()?.parse().ok()?);
    let base = fields.next().and_then(|base| u64::from_str_radix(base.trim_start_matches("0x"), 16).ok());
    Some((file_name(path).to_owned(), Image { mvid, base }))
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
