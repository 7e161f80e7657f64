//! The files of the machine that recorded, as far as those very builds can be found on this one.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use perfbridge_replay::{FileKey, Machine, Mapping};
use perfbridge_symbolizer::{
    Found, LocalFiles, MappedFile, ModuleFinder, SharedFile, Wanted, kernel_text_address,
};
use perfbridge_trace::{BuildId, Module, ModuleKind};
use rustc_hash::FxHashMap;

use super::build_ids::cached;
use super::clock::Clock;
use super::header::Header;

const KERNEL: &str = "[kernel.kallsyms]";

pub(super) struct Recorded<'a> {
    header: &'a Header,
    kernel: Option<Mapping>,
    finder: &'a dyn ModuleFinder,
    clock: Option<Clock>,
    /// The time of the record that is being replayed.
    pub(super) time: u64,
    /// By path, inode and build id: the index in `files`, if it was found.
    sought: FxHashMap<(Arc<str>, u64, Option<BuildId>), Option<usize>>,
    files: Vec<(Arc<str>, Found)>,
}

impl<'a> Recorded<'a> {
    /// `kernel` is the kernel's own mapping, `path` the capture's, and `start` the time of its first record.
    pub(super) fn new(
        header: &'a Header,
        kernel: Option<&Mapping>,
        path: Option<&Path>,
        start: u64,
        finder: &'a dyn ModuleFinder,
    ) -> Self {
        Self {
            header,
            kernel: kernel.cloned(),
            finder,
            clock: Clock::new(header, kernel, path, start),
            time: start,
            sought: FxHashMap::default(),
            files: Vec::new(),
        }
    }

    fn by_build_id(&self, mut module: Module, id: BuildId) -> Option<Found> {
        let copies = ["elf", "vdso"].map(|kind| cached(&id, kind));
        module.identity.build_id = Some(id);
        let is_that_build = |found: &Found| {
            MappedFile::open(Arc::clone(&found.file), &module.path).is_ok_and(|file| {
                file.image(0).is_some_and(|image| image.module.identity.build_id == module.identity.build_id)
            })
        };
        let elsewhere = std::iter::once_with(|| self.finder.find(&module, &Wanted::Binary)).flatten();
        (LocalFiles.find(&module, &Wanted::Binary))
            .chain(copies.iter().flatten().filter_map(|path| Found::open(path)))
            .chain(elsewhere)
            .find(is_that_build)
    }

    /// perf knows no identity of an assembly, nor of a library that only ever called others.
    fn by_inode(&self, module: &Module, inode: u64) -> Option<Found> {
        let clock = self.clock.as_ref()?;
        let is_unchanged = |file: fs::Metadata| {
            inode_and_change(&file)
                .is_some_and(|(own, changed)| own == inode && clock.is_unchanged_since(self.time, changed))
        };
        LocalFiles
            .find(module, &Wanted::Binary)
            .find(|found| fs::metadata(&found.origin).is_ok_and(is_unchanged))
    }

    /// The running kernel's symbols if it is still the same one, or else the copy that perf kept.
    fn kallsyms(&self) -> Option<Found> {
        let kernel = self.kernel.as_ref()?;
        let id = self.build_id(kernel, KERNEL);
        let is_running = match &id {
            Some(BuildId(id)) => {
                fs::read("/sys/kernel/notes").is_ok_and(|notes| memchr::memmem::find(&notes, id).is_some())
            }
            None => self.header.fits_this_kernel(),
        };
        let listed =
            |path: &Path, text: Vec<u8>| Found { file: Arc::new(text), origin: path.display().to_string() };
        let running = Path::new("/proc/kallsyms");
        if let Some(text) = is_running.then(|| fs::read(running).ok()).flatten()
            && kernel_text_address(text.as_slice()) == Some(kernel.file_offset)
        {
            return Some(listed(running, text));
        }
        // The copy may be from another boot, in which only the kernel's own symbols had the same places.
        let copy = cached(&id.filter(|_| kernel.path.ends_with("]_text"))?, "kallsyms")?;
        let text = fs::read(&copy).ok()?;
        let own = text.split_inclusive(|&byte| byte == b'\n').filter(|line| !line.ends_with(b"]\n"));
        Some(listed(&copy, own.flatten().copied().collect()))
    }

    fn build_id(&self, mapping: &Mapping, path: &str) -> Option<BuildId> {
        let own = mapping.build_id.as_ref().map(|id| BuildId(id.to_vec()));
        own.or_else(|| self.header.build_ids.get(path).cloned()).filter(|BuildId(id)| !id.is_empty())
    }
}

/// Unlike the time of modification, that of the inode's change is not set back by `cp -p`.
#[cfg(unix)]
fn inode_and_change(file: &fs::Metadata) -> Option<(u64, SystemTime)> {
    use std::os::unix::fs::MetadataExt;
    let age = std::time::Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec().try_into().ok()?);
    Some((file.ino(), SystemTime::UNIX_EPOCH.checked_add(age)?))
}

#[cfg(not(unix))]
fn inode_and_change(_: &fs::Metadata) -> Option<(u64, SystemTime)> {
    None
}

impl Machine for Recorded<'_> {
    fn open(&mut self, _pid: u32, mapping: &Mapping) -> Option<(FileKey, SharedFile)> {
        let path: Arc<str> = mapping.file_path().into();
        let key = (Arc::clone(&path), mapping.inode, self.build_id(mapping, &mapping.path));
        let index = self.sought.get(&key).copied().unwrap_or_else(|| {
            let module = Module::new(ModuleKind::Elf, &*path);
            let found = match key.2.clone() {
                Some(id) => self.by_build_id(module, id),
                None => self.by_inode(&module, mapping.inode),
            };
            let index = found.is_some().then_some(self.files.len());
            self.files.extend(found.map(|found| (path, found)));
            self.sought.insert(key, index);
            index
        })?;
        Some(([index as u64, 0, 0, 0], Arc::clone(&self.files[index].1.file)))
    }
}

/// Offers the files that the replay used, and their symbols on this machine.
impl ModuleFinder for Recorded<'_> {
    fn find<'a>(&'a self, module: &'a Module, wanted: &'a Wanted) -> Box<dyn Iterator<Item = Found> + 'a> {
        match (module.kind, wanted) {
            (ModuleKind::Kernel, Wanted::Binary) => Box::new(self.kallsyms().into_iter()),
            (_, Wanted::Binary) => {
                let paths = wanted.paths(module);
                let used = self.files.iter().filter(move |(path, _)| paths.iter().any(|it| it == &**path));
                Box::new(used.map(|(_, found)| found.clone()))
            }
            _ => LocalFiles.find(module, wanted),
        }
    }
}
