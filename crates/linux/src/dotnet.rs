//! Finds the .NET runtime in a process, and gives its reader the process's memory and mappings.
//!
//! All of it is read through the kernel. The process does nothing, and cannot tell.

use std::fs::File;
use std::io::{self, IoSliceMut};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;
use perfbridge_clr::memory::{AttachError, Memory, Region, Runtime, RuntimeLibrary, Target};
use perfbridge_replay::{Mapping, MemorySource, PromptDeadline};
use perfbridge_symbolizer::{MappedFile, RuntimeExports};

use crate::clock::Clock;
use crate::proc;
use crate::root::Root;
use crate::target_file::TargetFile;

/// The memory of one process instance. It never gives that of a later owner of the pid.
pub struct ProcessMemory {
    pid: Pid,
    file: File,
}

impl ProcessMemory {
    /// It takes the permission to trace the process, but does not trace it.
    pub fn open(pid: u32) -> io::Result<Self> {
        Ok(Self { pid: Pid::from_raw(pid.cast_signed()), file: File::open(proc::entry(pid, "mem"))? })
    }
}

impl Memory for ProcessMemory {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        self.file.read_at(buffer, address).unwrap_or(0)
    }

    /// `process_vm_readv` takes many ranges, but from whichever program has the pid. So they count only if the file
    /// can still be read afterwards: it gives nothing once the process has exited or run another program.
    fn read_all(&self, ranges: &[Range<u64>], buffer: &mut [u8]) -> usize {
        let Some(first) = ranges.first() else { return 0 };
        let place =
            |at: &Range<u64>| RemoteIoVec { base: at.start as usize, len: (at.end - at.start) as usize };
        let places = Vec::from_iter(ranges.iter().map(place));
        let filled = process_vm_readv(self.pid, &mut [IoSliceMut::new(buffer)], &places).ok();
        filled.filter(|_| self.read(first.start, &mut [0]) == 1).unwrap_or(0)
    }
}

/// The runtime that a process has loaded.
#[derive(Clone)]
pub struct LoadedRuntime {
    pid: u32,
    root: Option<Arc<Root>>,
    /// Its library, or the single-file host that it is linked into.
    pub library: RuntimeLibrary,
    /// Such as `8.0.11`, or only `8.0` outside a shared framework.
    pub version: Option<String>,
}

impl LoadedRuntime {
    /// `None` unless the process has CoreCLR, and its files can be read. `root` is the process's root folder.
    pub fn find(pid: u32, root: Option<Arc<Root>>) -> Option<Self> {
        let mappings = proc::executable_mappings(pid)?;
        let is_library = |mapping: &&Mapping| mapping.file_path().ends_with("/libcoreclr.so");
        let mapping = mappings.iter().find(is_library).or_else(|| {
            let program = std::fs::read_link(proc::entry(pid, "exe")).ok()?;
            // A bundle's assemblies are mapped from later parts of the same file.
            let own = mappings.iter().filter(|mapping| program.as_os_str() == &*mapping.path);
            own.min_by_key(|mapping| mapping.file_offset)
        })?;
        let file = open(pid, mapping, root.clone())?;
        let exports = RuntimeExports::of(file.image(0)?)?;
        // Its first and last pages are shared with other segments.
        let half = (mapping.range.end - mapping.range.start) / 2;
        let (_, address) = file.locate(mapping.file_offset.checked_add(half)?)?;
        let load_bias = (mapping.range.start + half).wrapping_sub(address);

        let folder = mapping.file_path().strip_suffix("/libcoreclr.so");
        let exact =
            folder.and_then(|folder| Some(folder.rsplit_once("/Microsoft.NETCore.App/")?.1.to_owned()));
        let version =
            exact.or_else(|| exports.major.filter(|&major| major >= 5).map(|major| format!("{major}.0")));
        let library = RuntimeLibrary { file, exports, load_bias, is_arm64: cfg!(target_arch = "aarch64") };
        Some(Self { pid, root, library, version })
    }

    /// Opens it for reading, through `memory`.
    pub fn attach(&self, memory: Arc<dyn Memory>) -> Result<Runtime, AttachError> {
        let mappings = LiveMappings { pid: self.pid, root: self.root.clone(), all: None, last_opened: None };
        Runtime::attach(&self.library, memory, Box::new(mappings))
    }

    /// The source that names its code.
    pub fn into_source(self, prompt: PromptDeadline) -> MemorySource {
        let memory = ProcessMemory::open(self.pid).map(Arc::new).map_err(|_| AttachError::Unreadable);
        let clock = Clock::new();
        MemorySource::new(move || self.attach(memory.clone()?), Box::new(move || clock.now()), prompt)
    }
}

/// What can be told of a .NET process from outside.
pub struct Inspected {
    /// Such as `8.0.11`.
    pub version: Option<String>,
    /// Whether its methods can be read from its memory.
    pub memory: Result<(), AttachError>,
}

/// `None` unless the process runs .NET.
pub fn inspect(pid: u32) -> Option<Inspected> {
    let Some(runtime) = LoadedRuntime::find(pid, Root::of_process(pid).ok().map(Arc::new)) else {
        return has_runtime_thread(pid)
            .then_some(Inspected { version: None, memory: Err(AttachError::Unreadable) });
    };
    let memory = ProcessMemory::open(pid).map_err(|_| AttachError::Unreadable);
    let memory = match memory.and_then(|memory| runtime.attach(Arc::new(memory))) {
        Ok(_) | Err(AttachError::Starting) => Ok(()),
        Err(error) => Err(error),
    };
    Some(Inspected { version: runtime.version, memory })
}

/// Anybody may read a thread's name, so this works without permission to look into the process.
fn has_runtime_thread(pid: u32) -> bool {
    const FIRST_THREADS: usize = 8;
    let threads = proc::threads(pid).into_iter().skip(1).take(FIRST_THREADS);
    threads.filter_map(proc::stat).any(|thread| thread.comm.starts_with(".NET "))
}

/// Reading the mappings takes the process's lock on them, so they are kept until they turn out to be stale.
struct LiveMappings {
    pid: u32,
    root: Option<Arc<Root>>,
    /// In the order of their addresses.
    all: Option<Vec<Mapping>>,
    /// All the assemblies of a single-file app are in one file.
    last_opened: Option<(Mapping, Arc<MappedFile>)>,
}

impl LiveMappings {
    fn at(&mut self, address: u64) -> Option<&Mapping> {
        let all = self.all.get_or_insert_with(|| proc::accessible_mappings(self.pid).unwrap_or_default());
        all.get(all.partition_point(|mapping| mapping.range.end <= address))
            .filter(|it| it.range.start <= address)
    }
}

impl Target for LiveMappings {
    fn region(&mut self, address: u64) -> Option<Region> {
        self.at(address)
            .map(|mapping| Region { range: mapping.range.clone(), file_offset: mapping.file_offset })
    }

    fn file(&mut self, address: u64) -> Option<Arc<MappedFile>> {
        let mapping = self.at(address).filter(|mapping| !mapping.is_generated())?.clone();
        let is_same_file = |last: &Mapping| last.inode == mapping.inode && last.path == mapping.path;
        if !self.last_opened.as_ref().is_some_and(|(last, _)| is_same_file(last)) {
            let file = open(self.pid, &mapping, self.root.clone())?;
            self.last_opened = Some((mapping, file));
        }
        self.last_opened.as_ref().map(|(_, file)| Arc::clone(file))
    }

    fn refresh(&mut self) {
        (self.all, self.last_opened) = (None, None);
    }
}

fn open(pid: u32, mapping: &Mapping, root: Option<Arc<Root>>) -> Option<Arc<MappedFile>> {
    let file = TargetFile::mapped(pid, mapping, root).ok()?;
    MappedFile::open(file.data, mapping.file_path()).ok().map(Arc::new)
}
