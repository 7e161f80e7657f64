//! The files of one name, anywhere below a folder.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use walkdir::WalkDir;

use crate::keys;

/// How many entries of one folder tree are listed. Beyond them, a file is found only by its path.
const MAX_ENTRIES: usize = 200_000;

pub(crate) struct Folder {
    root: PathBuf,
    /// By lower-case file name. Listed when a path first fails.
    index: OnceLock<HashMap<String, Vec<PathBuf>>>,
}

impl Folder {
    pub(crate) fn new(root: PathBuf) -> Self {
        Self { root, index: OnceLock::new() }
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    /// Each ending of `path`, which is from another machine, below the root. The longest comes first.
    pub(crate) fn endings(&self, path: &str) -> Vec<PathBuf> {
        const MAX_COMPONENTS: usize = 32;
        let components = path.rsplit(['/', '\\']).filter(|component| !matches!(*component, "" | "."));
        let last_first: Vec<_> =
            components.take_while(|part| keys::is_plain(part)).take(MAX_COMPONENTS).collect();
        let ending = |length: usize| self.root.join(last_first[..length].iter().rev().collect::<PathBuf>());
        (1..=last_first.len()).rev().map(ending).collect()
    }

    /// The files that are named like the last component of `path`, in any letter case.
    pub(crate) fn namesakes(&self, path: &str) -> &[PathBuf] {
        let files = keys::file_name(path)
            .and_then(|name| self.index.get_or_init(|| self.list()).get(&name.to_lowercase()));
        files.map_or(&[], Vec::as_slice)
    }

    fn list(&self) -> HashMap<String, Vec<PathBuf>> {
        let mut index = HashMap::<_, Vec<_>>::new();
        let walk = WalkDir::new(&self.root).sort_by_file_name().into_iter();
        let entries = walk.filter_entry(|entry| entry.file_name() != ".git").take(MAX_ENTRIES).flatten();
        for entry in entries.filter(|entry| !entry.file_type().is_dir()) {
            index
                .entry(entry.file_name().to_string_lossy().to_lowercase())
                .or_default()
                .push(entry.into_path());
        }
        index
    }
}
