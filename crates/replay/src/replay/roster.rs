//! Who is alive at the replay's present moment.

use perfbridge_trace::ProcessId;

use super::Replay;

impl Replay {
    /// The row and the pid of each process that has a row and has not ended.
    pub fn live_rows(&self) -> impl Iterator<Item = (ProcessId, u32)> {
        let live = self.processes.iter().filter(|(_, process)| process.facts.end.is_none());
        live.filter_map(|(&pid, process)| Some((process.row?, pid)))
    }
}
