//! Rewrites a flight recorder's journal without what no archive of it can need any more.

use std::collections::BTreeMap;
use std::fs;
use std::io;

use perfbridge_trace::ProcessId;
use rustc_hash::FxHashSet;

use super::journal::FILE;
use super::lines::{self, LineWriter};
use super::{Entry, Spool};

const DRAFT: &str = "journal.draft";

/// Drops what came before `horizon`, and what is told of the processes that are `gone`. Returns the new journal.
///
/// It replaces the old one in one step, so a collector that is killed meanwhile leaves either.
pub(super) fn compact(spool: &Spool, horizon: u64, gone: &FxHashSet<ProcessId>) -> io::Result<LineWriter> {
    let mut draft = LineWriter::new(spool.create_file(DRAFT)?);
    let files: FxHashSet<_> = spool.file_names().collect();
    // The first segment of a recording is the first to be deleted.
    let mut kept_streams = FxHashSet::default();
    let (mut processes, mut threads) = (BTreeMap::new(), BTreeMap::new());
    for entry in lines::read(spool.open_file(FILE)?) {
        let is_needed = match &entry {
            Entry::Process(id, _) => {
                processes.insert(*id, entry);
                continue;
            }
            Entry::Thread(id, _) => {
                threads.insert(*id, entry);
                continue;
            }
            Entry::Progress { duration, .. } => *duration >= horizon,
            Entry::Readings(readings) => readings.iter().any(|reading| reading.time >= horizon),
            Entry::Stream(stream) => {
                let exists = stream.kind == super::StreamKind::Selected || files.contains(&stream.file);
                exists && !gone.contains(&stream.process) && kept_streams.insert(stream.file.clone())
            }
            Entry::Recording(file, _) => kept_streams.contains(file),
            Entry::Unheard(process, _) | Entry::Assemblies(process, _) => !gone.contains(process),
            _ => true,
        };
        if is_needed {
            draft.add(&entry);
        }
    }
    processes.values().chain(threads.values()).for_each(|row| draft.add(row));
    draft.flush()?;
    fs::rename(spool.path().join(DRAFT), spool.path().join(FILE)).map(|()| draft)
}
