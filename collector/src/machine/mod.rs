//! The running machine, as the replay and the symbolizer need it.

pub(crate) mod cgroup;
pub(crate) mod containers;
mod files;
mod patience;
pub(crate) mod proc;
pub(crate) mod root;
pub(crate) mod sleepers;
mod target_file;

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::{Arc, Weak};

use perfbridge_replay::{FileKey, Machine, Mapping, Snapshot, Task};
use perfbridge_symbolizer::SharedFile;
use perfbridge_trace::{Process, Thread};
use rustc_hash::FxHashMap;

use self::containers::Containers;
pub(crate) use self::files::ModuleFiles;
pub(crate) use self::patience::stall_note;
use self::proc::Status;
use self::root::Root;
pub(crate) use self::target_file::TargetFile;

/// Longer command lines, such as a JVM's class path, would drown the process's root frame.
const MAX_ARGUMENTS_LENGTH: usize = 1024;

/// What is held of one process.
#[derive(Default)]
struct Handles {
    root: Option<Arc<Root>>,
    /// In clock ticks since boot; with the pid, its identity.
    start_time: Option<u64>,
    /// Opened when first needed.
    memory: Option<Option<File>>,
}

#[derive(Default)]
pub(crate) struct LiveMachine {
    processes: FxHashMap<u32, Handles>,
    /// One for all the processes of a container: by mount namespace, device and inode.
    roots: FxHashMap<[u64; 3], Weak<Root>>,
    containers: Containers,
    pub(crate) files: Arc<ModuleFiles>,
}

impl LiveMachine {
    /// The process's root folder, or the last one known if it has exited.
    pub(crate) fn root(&mut self, pid: u32) -> Option<Arc<Root>> {
        let current = self.current_root(pid);
        let handles = self.processes.entry(pid).or_default();
        handles.root = current.or(handles.root.take());
        handles.root.clone()
    }

    fn current_root(&mut self, pid: u32) -> Option<Arc<Root>> {
        let namespace = fs::metadata(proc::entry(pid, "ns/mnt")).ok()?;
        let link = proc::entry(pid, "root");
        let folder = patience::with_timeout(link.clone().as_ref(), move || fs::metadata(link)).ok()?;
        let key = [namespace.ino(), folder.dev(), folder.ino()];
        self.roots.get(&key).and_then(Weak::upgrade).or_else(|| {
            let root = Arc::new(Root::of_process(pid).ok()?);
            self.roots.retain(|_, root| root.strong_count() > 0);
            self.roots.insert(key, Arc::downgrade(&root));
            Some(root)
        })
    }

    pub(crate) fn open_mapped(&mut self, pid: u32, mapping: &Mapping) -> Option<TargetFile> {
        // A launched command may be gone before it is first seen, and had the collector's root.
        let (root, wanted) = (self.root(pid).or_else(|| self.root(std::process::id())), mapping.clone());
        let open = move || {
            root::open_regular(&locate_mapped(pid, &wanted, root.as_deref()).ok_or(io::ErrorKind::NotFound)?)
        };
        TargetFile::open(mapping.file_path().as_ref(), open).ok()
    }
}

impl Machine for LiveMachine {
    fn open(&mut self, pid: u32, mapping: &Mapping) -> Option<(FileKey, SharedFile)> {
        if &*mapping.path == "[vdso]" {
            return own_vdso().filter(|_| mapping.range.start > u32::MAX.into());
        }
        let TargetFile { data, facts } = self.open_mapped(pid, mapping)?;
        if let Some(root) = self.processes.get(&pid).and_then(|handles| handles.root.clone()) {
            self.files.add_root(root);
        }
        let modified = facts.mtime().wrapping_mul(1_000_000_000).wrapping_add(facts.mtime_nsec());
        Some(([facts.dev(), facts.ino(), facts.len(), modified.cast_unsigned()], data))
    }

    fn read_code(&mut self, pid: u32, address: u64, buffer: &mut [u8]) -> usize {
        let handles = self.processes.entry(pid).or_default();
        let memory = handles.memory.get_or_insert_with(|| File::open(proc::entry(pid, "mem")).ok());
        memory.as_ref().and_then(|memory| memory.read_at(buffer, address).ok()).unwrap_or(0)
    }

    fn snapshot(&mut self, pid: u32) -> Option<Snapshot> {
        let stat = proc::stat(pid)?;
        let known = self.processes.get(&pid).and_then(|handles| handles.start_time);
        let is_other_process = known.is_some_and(|start_time| start_time != stat.starttime);
        let root = self.root(pid);
        self.processes.insert(pid, Handles { root, start_time: Some(stat.starttime), memory: None });
        let mappings = proc::executable_mappings(pid).unwrap_or_default();
        Some(Snapshot { name: stat.comm, mappings, tids: proc::threads(pid), is_other_process })
    }

    fn process_started(&mut self, pid: u32, parent: u32) {
        let inherited = self.processes.get(&parent).and_then(|handles| handles.root.clone());
        let root = if pid == parent { self.current_root(pid).or(inherited) } else { inherited };
        self.processes.insert(pid, Handles { root, ..Handles::default() });
    }

    fn process_gone(&mut self, pid: u32) {
        self.processes.remove(&pid);
    }

    fn describe_process(&mut self, pid: u32, process: &mut Process) {
        // By now the pid may be running the next program.
        let Some(status) = Status::of(pid).filter(|status| status.field("Name") == Some(&process.name))
        else {
            return;
        };
        process.inner_pid = status.inner_id();
        process.container = self.containers.of(pid);
        if let [program, arguments @ ..] = &proc::command_line(pid)[..] {
            // The kernel keeps only 15 bytes of the name.
            let file_name = program.rsplit('/').next().unwrap_or(program);
            if process.name.len() == 15 && file_name.starts_with(&process.name) {
                file_name.clone_into(&mut process.name);
            }
            process.arguments = arguments.join(" ");
            process.arguments.truncate(process.arguments.floor_char_boundary(MAX_ARGUMENTS_LENGTH));
        }
    }

    fn describe_thread(&mut self, task: Task, thread: &mut Thread) {
        if let Some(status) = Status::of(task.tid).filter(|status| status.pid() == Some(task.pid)) {
            thread.inner_tid = status.inner_id();
            thread.name = status.field("Name").map(str::to_owned);
        }
    }
}

/// The very file that is mapped. `map_files` has it even once it is deleted, but takes `CAP_SYS_ADMIN`.
fn locate_mapped(pid: u32, mapping: &Mapping, root: Option<&Root>) -> Option<File> {
    let is_mapped_file = |handle: &File| handle.metadata().is_ok_and(|file| file.ino() == mapping.inode);
    let link = proc::entry(pid, &format!("map_files/{:x}-{:x}", mapping.range.start, mapping.range.end));
    // Some overlay file systems report one inode in mappings and another to `stat`.
    let is_same_path = || fs::read_link(&link).is_ok_and(|path| path.as_os_str() == &*mapping.path);
    let through_link = root::locate(&link).ok().filter(|handle| is_mapped_file(handle) || is_same_path());
    through_link.or_else(|| root?.locate(mapping.file_path().as_ref()).ok().filter(is_mapped_file))
}

/// Every 64-bit process has the same vDSO as the collector.
fn own_vdso() -> Option<(FileKey, SharedFile)> {
    let mappings = proc::executable_mappings(std::process::id())?;
    let range = mappings.into_iter().find(|mapping| &*mapping.path == "[vdso]")?.range;
    let mut image = vec![0; (range.end - range.start) as usize];
    File::open("/proc/self/mem").ok()?.read_exact_at(&mut image, range.start).ok()?;
    Some(([0; 4], Arc::new(image)))
}
