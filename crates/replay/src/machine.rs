//! What a replay asks of the machine that the records come from.

use perfbridge_symbolizer::SharedFile;
use perfbridge_trace::{Process, Thread};

use crate::{CodeSource, Mapping, Record, RecordKind, Task};

/// Tells one file, as it is now, from any other. Only equality matters.
pub type FileKey = [u64; 4];

/// A process that was already running, or whose records were lost.
#[derive(Clone, Debug)]
pub struct Snapshot {
    /// Its name as the kernel has it.
    pub name: String,
    /// Its executable memory.
    pub mappings: Vec<Mapping>,
    /// Its threads.
    pub tids: Vec<u32>,
    /// The pid has passed to another process since it was last seen.
    pub is_other_process: bool,
}

/// A live machine answers all of this. For a recorded one only files can be found.
pub trait Machine {
    /// The file behind `mapping` in process `pid`, if that very file can be had.
    fn open(&mut self, pid: u32, mapping: &Mapping) -> Option<(FileKey, SharedFile)>;

    /// Fills `buffer` from the process's memory as far as it can be read, and says how far that was.
    fn read_code(&mut self, _pid: u32, _address: u64, _buffer: &mut [u8]) -> usize {
        0
    }

    /// What can say which generated code the process has where.
    fn code_source(&mut self, _pid: u32) -> Option<&mut dyn CodeSource> {
        None
    }

    /// Has each process's code source read together what the samples among `records` will ask for one by one.
    fn prefetch(&mut self, records: &[Record]) {
        let leaves = records.iter().filter_map(|record| match &record.kind {
            RecordKind::Sample(raw) => Some((record.task.pid, raw.registers.as_ref()?.ip())),
            _ => None,
        });
        let (mut leaves, Some(last)) = (Vec::from_iter(leaves), records.last()) else { return };
        leaves.sort_unstable();
        for leaves in leaves.chunk_by(|a, b| a.0 == b.0) {
            if let Some(source) = self.code_source(leaves[0].0) {
                source.prefetch(&mut leaves.iter().map(|&(_, address)| address), last.time);
            }
        }
    }

    /// The process as it is now.
    fn snapshot(&mut self, _pid: u32) -> Option<Snapshot> {
        None
    }

    /// A process was forked from `parent`, or began to run another program if that is its own pid.
    fn process_started(&mut self, _pid: u32, _parent: u32) {}

    /// Nothing more will be asked about the process.
    fn process_gone(&mut self, _pid: u32) {}

    /// Adds what records do not say, such as the command line.
    fn describe_process(&mut self, _pid: u32, _process: &mut Process) {}

    /// Adds what records do not say, such as the name of a thread that was already running.
    fn describe_thread(&mut self, _task: Task, _thread: &mut Thread) {}
}
