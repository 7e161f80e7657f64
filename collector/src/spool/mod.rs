//! `NAME.trace.spool`: the folder to which a capture streams, and from which its archive is made.
//!
//! Every file in it is only ever appended to, replaced whole or deleted, and every reader stops at a torn end.
//! So whenever the collector dies, the folder holds a capture that ends a moment earlier.

mod compaction;
mod journal;
mod lines;
mod names;
mod samples;
mod segments;
mod window;

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use nix::sys::statvfs::fstatvfs;
use perfbridge_trace::{Id, ProcessId};
use rustc_hash::FxHashSet;

pub(crate) use self::journal::{Entry, Journal, MappedAssembly, Restored, Stream, StreamKind};
pub(crate) use self::names::{NameWriter, restore_names};
pub(crate) use self::samples::{SampleLog, Spooled, for_each_sample};
pub(crate) use self::segments::Segments;
pub(crate) use self::window::Window;
use crate::console;
use crate::machine::{proc, root};
use crate::output::Output;

const BOOT_ID: &str = "boot-id";

pub(crate) struct Spool {
    /// Locked for as long as a collector works in it.
    folder: File,
    shown: PathBuf,
    held: PathBuf,
}

impl Spool {
    /// Makes a new one. One that a killed collector left is moved aside, never overwritten.
    pub(crate) fn create(output: &Output) -> Result<Self> {
        let (shown, held) = output.spool();
        let make = || DirBuilder::new().mode(0o700).create(&held);
        let made = match make() {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                Self::open(output)?.move_aside(output)?;
                make()
            }
            made => made,
        };
        made.map_err(|error| anyhow!("cannot create {}: {error}. {}", shown.display(), cure(&error)))?;
        let spool = Self::open(output)?;
        // If the disk is full, the journal says so next.
        let _ = spool.create_file(BOOT_ID).and_then(|mut file| file.write_all(boot_id().as_bytes()));
        Ok(spool)
    }

    pub(crate) fn open(output: &Output) -> Result<Self> {
        let (shown, held) = output.spool();
        let name = shown.display();
        let folder =
            match File::options().read(true).custom_flags(libc::O_DIRECTORY | libc::O_NOFOLLOW).open(&held) {
                Ok(folder) => folder,
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    bail!("there is no {name}, so nothing is left of a capture by that name")
                }
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                    bail!("cannot open {name}: {error}. Use sudo")
                }
                Err(error) => bail!(
                    "{name} is not a folder that a collector made ({error}). Remove it, or give another NAME"
                ),
            };
        // Whoever else could write in it could plant links.
        let owner = folder.metadata()?.uid();
        ensure!(
            output.trusts(owner),
            "{name} belongs to uid {owner}. Run as that user, or give another NAME"
        );
        match folder.try_lock() {
            Err(TryLockError::WouldBlock) => {
                bail!("another collector is writing {name}. Stop it, or give another NAME")
            }
            // Some network file systems have no locks.
            Ok(()) | Err(TryLockError::Error(_)) => Ok(Self { folder, shown, held }),
        }
    }

    fn move_aside(self, output: &Output) -> Result<()> {
        let other = |number| Output::new(Path::new(&format!("{}-{number}", output.name().display())));
        for number in 1..1000 {
            let other = other(format!("killed-{number}"))?;
            if other.spool().1.symlink_metadata().is_err() && other.archive().symlink_metadata().is_err() {
                fs::rename(&self.held, other.spool().1).with_context(|| format!("cannot move {self}"))?;
                let name = other.name().display();
                console::warn(format!(
                    "an earlier capture did not finish. To save it, run: collector recover {name}"
                ));
                return Ok(());
            }
        }
        bail!("{self} is left from an earlier capture. Recover or remove it")
    }

    /// A path to the very folder that was opened.
    pub(crate) fn path(&self) -> PathBuf {
        root::path_of(&self.folder)
    }

    pub(crate) fn create_file(&self, name: &str) -> io::Result<File> {
        File::options().append(true).create_new(true).mode(0o600).open(self.path().join(name))
    }

    pub(crate) fn open_file(&self, name: &str) -> io::Result<File> {
        root::Root::at(self.path())?.open(name)
    }

    fn file_names(&self) -> impl Iterator<Item = String> {
        fs::read_dir(self.path())
            .into_iter()
            .flatten()
            .filter_map(|file| file.ok()?.file_name().into_string().ok())
    }

    /// Deletes the files that [`file_of`] named for these processes.
    pub(crate) fn remove_files_of(&self, processes: &FxHashSet<ProcessId>) {
        if !processes.is_empty() {
            let owner = |name: &str| Some(ProcessId::from_index(name.split_once('.')?.0.parse().ok()?));
            let theirs =
                self.file_names().filter(|name| owner(name).is_some_and(|id| processes.contains(&id)));
            // One that stays is removed with the spool, which complains if it cannot.
            theirs.for_each(|name| _ = fs::remove_file(self.path().join(name)));
        }
    }

    /// A failed write to it, with the cure.
    pub(crate) fn explain(&self, error: &io::Error) -> anyhow::Error {
        anyhow!("cannot write to {self}: {error}. {}", cure(error))
    }

    /// The bytes left on its disk, as far as the disk says.
    pub(crate) fn free_space(&self) -> Option<u64> {
        let disk = fstatvfs(&self.folder).ok().filter(|disk| disk.blocks() > 0)?;
        Some(disk.blocks_available().saturating_mul(disk.fragment_size()))
    }

    /// Whether kernel addresses still mean what they did.
    pub(crate) fn is_from_this_boot(&self) -> bool {
        self.open_file(BOOT_ID).and_then(io::read_to_string).is_ok_and(|id| !id.is_empty() && id == boot_id())
    }

    pub(crate) fn remove(self) {
        let files = fs::read_dir(self.path()).into_iter().flatten().flatten();
        let emptied = files.map(|file| fs::remove_file(file.path())).fold(Ok(()), Result::and);
        if let Err(error) = emptied.and_then(|()| fs::remove_dir(&self.held)) {
            console::warn(format!("cannot remove {self}: {error}"));
        }
    }
}

impl std::fmt::Display for Spool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.shown.display().fmt(f)
    }
}

/// The name for a file that is of no use without `process`.
pub(crate) fn file_of(process: ProcessId, name: &str) -> String {
    format!("{}.{name}", process.index())
}

fn boot_id() -> String {
    proc::sysctl("kernel/random/boot_id").unwrap_or_default()
}

/// What to do about a failed write.
pub(crate) fn cure(error: &io::Error) -> &'static str {
    if is_lack_of_space(error) {
        "Free some space, or give a NAME on another disk"
    } else if error.raw_os_error() == Some(libc::EMFILE) {
        "Raise `ulimit -n`"
    } else {
        "Give a NAME in a folder that can be written, such as /dev/shm/samplePerfTrace"
    }
}

pub(crate) fn is_lack_of_space(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge)
}
