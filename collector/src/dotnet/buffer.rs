//! How much of a target's memory EventPipe may use for events that wait to be read.

use crate::machine::cgroup;

/// Smaller buffers silently drop part of a large rundown, so only a lack of memory makes one smaller.
const AMPLE_MEGABYTES: u64 = 256;

/// A pod's limit, or a slice's, lies on a group above the process's own.
const MAX_LEVELS: usize = 8;

/// The limit for a session that gets some `eighths` of the allowance, which is a quarter of the cgroup's free memory.
///
/// The runtime takes no less than a megabyte.
pub(crate) fn buffer_megabytes(pid: u32, eighths: u64) -> u32 {
    let free = (0..MAX_LEVELS).map_while(|levels_up| free_memory(pid, levels_up)).min().unwrap_or(u64::MAX);
    ((free / 4 / 8 * eighths) >> 20).clamp(1, AMPLE_MEGABYTES) as u32
}

/// As in `docker stats`, cached files that are not in use count as free.
fn free_memory(pid: u32, levels_up: usize) -> Option<u64> {
    let read = |names: &[&str]| {
        let paths: Vec<_> = names.iter().map(|name| "../".repeat(levels_up) + name).collect();
        let file = cgroup::open_file(pid, "memory", &Vec::from_iter(paths.iter().map(String::as_str)))?;
        std::io::read_to_string(file).ok()
    };
    let limit = read(&["memory.max", "memory.limit_in_bytes"])?.trim_end().parse().unwrap_or(u64::MAX);
    let used: u64 = read(&["memory.current", "memory.usage_in_bytes"])?.trim_end().parse().ok()?;
    let stat = read(&["memory.stat"]).unwrap_or_default();
    let field = |name| stat.lines().find_map(|line| line.strip_prefix(name)?.parse().ok());
    let cached = field("total_inactive_file ").or_else(|| field("inactive_file ")).unwrap_or(0);
    Some(limit.saturating_sub(used.saturating_sub(cached)))
}
