//! Copies perf maps and jitdumps into the spool as they grow, since they may vanish with their container.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use perfbridge_replay::{Mapping, Replay};
use perfbridge_symbolizer::jit::{parse_name, read_perf_map};
use perfbridge_trace::{ProcessId, Trace};

use crate::cli::Size;
use crate::machine::LiveMachine;
use crate::machine::proc::{self, Status};
use crate::machine::root::Root;
use crate::spool::{self, Entry, Journal, Spool, Stream, StreamKind};
use crate::tail::Tail;

/// A million methods make a map of about 150 MB.
const MAX_SIZE: u64 = 512 << 20;

/// How much of one file is copied before samples get their turn again.
const BYTES_PER_POLL: u64 = 8 << 20;

/// Only a line's start matters to the unwinder.
const MAX_OPEN_LINE: usize = 4096;

pub(crate) struct GeneratedCode<'a> {
    spool: &'a Spool,
    followed: Vec<Followed>,
    files_made: usize,
}

struct Followed {
    process: ProcessId,
    kind: StreamKind,
    clock_offset: i64,
    state: State,
    copied: u64,
    /// The start of a perf map's line whose end has not been written.
    open_line: Vec<u8>,
}

enum State {
    Sought(WantedMap),
    Found(File),
    Copying(Tail),
    Done,
}

/// What a process's perf map must be like, so that one left by another process of its pid is not taken for it.
struct WantedMap {
    root: Arc<Root>,
    paths: Vec<String>,
    owner: Option<u32>,
    not_before: SystemTime,
}

impl<'a> GeneratedCode<'a> {
    pub(crate) fn new(spool: &'a Spool) -> Self {
        Self { spool, followed: Vec::new(), files_made: 0 }
    }

    /// The process runs generated code, so it has a perf map or may yet write one.
    pub(crate) fn seek_perf_map(&mut self, pid: u32, replay: &mut Replay, machine: &mut LiveMachine) {
        let (Some(process), Some(root)) =
            (replay.process_row(pid), machine.root(pid).or_else(|| machine.root(std::process::id())))
        else {
            return;
        };
        let facts = &replay.trace.processes[process];
        // A process that has gone already began during the capture.
        let start_in_capture = || {
            let start = replay.trace.captures[Trace::only_capture()]
                .started_at?
                .checked_add_unsigned(facts.start?)?;
            Some(
                SystemTime::UNIX_EPOCH + Duration::from_nanos(start.try_into().ok()?)
                    - Duration::from_millis(20),
            )
        };
        let Some(not_before) = start_in_capture().or_else(|| proc::started_at(&proc::stat(pid)?)) else {
            return;
        };
        let folders = [
            proc::dotnet_setting(pid, "PerfMapJitDumpPath"),
            Some("/tmp".to_owned()),
            proc::variable(pid, "TMPDIR"),
        ];
        let name = format!("perf-{}.map", facts.inner_pid.unwrap_or(pid));
        let paths = folders.into_iter().flatten().map(|folder| format!("{folder}/{name}")).collect();
        let owner = Status::of(pid).and_then(|status| status.uid());
        self.follow(
            pid,
            process,
            StreamKind::PerfMap,
            State::Sought(WantedMap { root, paths, owner, not_before }),
        );
    }

    /// The process has mapped its jitdump, which is how runtimes announce one.
    pub(crate) fn add_jitdump(
        &mut self,
        pid: u32,
        mapping: &Mapping,
        replay: &mut Replay,
        machine: &mut LiveMachine,
    ) {
        let Some(process) = replay.process_row(pid) else { return };
        let is_new =
            !self.followed.iter().any(|known| (known.process, known.kind) == (process, StreamKind::JitDump));
        if let Some(file) = is_new.then(|| machine.open_mapped(pid, mapping)).flatten() {
            self.follow(pid, process, StreamKind::JitDump, State::Found(file));
        }
    }

    fn follow(&mut self, pid: u32, process: ProcessId, kind: StreamKind, state: State) {
        self.followed.push(Followed {
            process,
            kind,
            clock_offset: proc::monotonic_offset(pid),
            state,
            copied: 0,
            open_line: Vec::new(),
        });
    }

    /// Copies what is new. The files of a process that has ended are read to their end and let go.
    pub(crate) fn poll(
        &mut self,
        is_last: bool,
        replay: &mut Replay,
        journal: &mut Journal,
    ) -> io::Result<()> {
        for followed in &mut self.followed {
            if let State::Sought(wanted) = &followed.state
                && let Some(file) = wanted.find()
            {
                followed.state = State::Found(file);
            }
            followed.state = match std::mem::replace(&mut followed.state, State::Done) {
                State::Found(source) => {
                    let Followed { process, kind, clock_offset, .. } = *followed;
                    self.files_made += 1;
                    let file = spool::file_of(process, &format!("{}.code", self.files_made));
                    let copy = self.spool.create_file(&file)?;
                    journal.add(&Entry::Stream(Stream { process, file, kind, clock_offset }));
                    State::Copying(Tail::new(source, Some(copy)))
                }
                other => other,
            };
            let is_over = is_last || replay.trace.processes[followed.process].end.is_some();
            followed.copy(if is_over { MAX_SIZE } else { BYTES_PER_POLL }, replay, journal)?;
            if is_over {
                followed.state = State::Done;
            }
        }
        self.followed.retain(|followed| !matches!(followed.state, State::Done));
        Ok(())
    }
}

impl Followed {
    fn copy(&mut self, budget: u64, replay: &mut Replay, journal: &mut Journal) -> io::Result<()> {
        let State::Copying(tail) = &mut self.state else { return Ok(()) };
        if tail.source_size().max(self.copied) > MAX_SIZE {
            let reason = format!("its perf map or jitdump is larger than the limit of {}", Size(MAX_SIZE));
            journal.add(&Entry::Unheard(self.process, reason));
            self.state = State::Done;
            return Ok(());
        }
        if self.kind == StreamKind::PerfMap {
            tail.restart_if_rewritten()?;
        }
        self.copied += tail.read(budget, |bytes| {
            if self.kind == StreamKind::PerfMap {
                self.open_line.extend_from_slice(bytes);
                add_methods(&mut self.open_line, self.process, replay);
            }
        })?;
        Ok(())
    }
}

/// Takes the whole lines of `text`, and tells the unwinder where .NET methods start, as events would.
fn add_methods(text: &mut Vec<u8>, process: ProcessId, replay: &mut Replay) {
    let whole = text.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
    // Reading from memory cannot fail.
    let _ = read_perf_map(&text[..whole], |entry| {
        let name = parse_name(&entry.name);
        if name.is_managed && !name.is_stub {
            replay.add_method(process, entry.start..entry.start.saturating_add(entry.size));
        }
    });
    text.drain(..whole);
    text.truncate(MAX_OPEN_LINE);
}

impl WantedMap {
    fn find(&self) -> Option<File> {
        self.paths.iter().filter_map(|path| self.root.open(path).ok()).find(|file| {
            file.metadata().is_ok_and(|facts| {
                // A server may have written it as root before it became another user.
                let is_its_own = facts.uid() == 0 || self.owner.is_none_or(|owner| owner == facts.uid());
                is_its_own && facts.modified().is_ok_and(|modified| modified >= self.not_before)
            })
        })
    }
}
