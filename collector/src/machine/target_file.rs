//! A file that a target chose, and that cannot hold the collector up for long.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nix::sys::statfs::{self, FsType, fstatfs};
use perfbridge_symbolizer::{FileData, SharedFile};

use super::patience::with_timeout;
use super::root::Root;

/// These wait for no server, so their files are read directly.
const LOCAL: [FsType; 5] = [
    statfs::EXT4_SUPER_MAGIC,
    statfs::XFS_SUPER_MAGIC,
    statfs::BTRFS_SUPER_MAGIC,
    statfs::OVERLAYFS_SUPER_MAGIC,
    statfs::TMPFS_MAGIC,
];

/// Even a slow link brings this much before the timeout.
const PIECE: usize = 256 << 10;

pub(crate) struct TargetFile {
    pub(crate) data: SharedFile,
    /// As they were when it was opened.
    pub(crate) facts: Metadata,
}

impl TargetFile {
    pub(crate) fn within(root: &Arc<Root>, path: &str) -> io::Result<Self> {
        let (root, name) = (Arc::clone(root), path.to_owned());
        Self::open(path.as_ref(), move || root.open(name))
    }

    /// The file that `open` finds, which the target knows as `path`.
    pub(super) fn open(
        path: &Path,
        open: impl FnOnce() -> io::Result<File> + Send + 'static,
    ) -> io::Result<Self> {
        let name = path.to_owned();
        with_timeout(path, move || {
            let file = open()?;
            let facts = file.metadata()?;
            let data: SharedFile = match LOCAL.contains(&fstatfs(&file)?.filesystem_type()) {
                true => Arc::new(file),
                false => Arc::new(Remote { file: Some(Arc::new(file)), path: name }),
            };
            Ok(Self { data, facts })
        })
    }
}

struct Remote {
    /// Until it is dropped.
    file: Option<Arc<File>>,
    path: PathBuf,
}

impl Remote {
    fn ask<T: Send + 'static>(
        &self,
        call: impl FnOnce(&File) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let file = self.file.clone().ok_or(io::ErrorKind::NotFound)?;
        with_timeout(&self.path, move || call(&file))
    }
}

impl FileData for Remote {
    fn size(&self) -> u64 {
        self.ask(|file| Ok(file.size())).unwrap_or(0)
    }

    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        buffer.chunks_mut(PIECE).enumerate().try_for_each(|(index, piece)| {
            let (mut bytes, offset) = (vec![0; piece.len()], offset.saturating_add((index * PIECE) as u64));
            let bytes = self.ask(move |file| file.read_exact_at(&mut bytes, offset).map(|()| bytes))?;
            bytes.as_slice().read_exact(piece)
        })
    }
}

impl Drop for Remote {
    /// Closing a file waits for its FUSE daemon too.
    fn drop(&mut self) {
        let file = self.file.take();
        let _ = std::thread::Builder::new().spawn(move || drop(file));
    }
}
