//! The build ids that perf lists for the files that were sampled, and the copies that it keeps of those files.

use std::path::PathBuf;

use perfbridge_trace::BuildId;
use rustc_hash::FxHashMap;

use crate::bytes::{number, text};

const LONGEST_ID: usize = 20;
const ID_OFFSET: usize = 12;
const PATH_OFFSET: usize = 36;
/// The byte after the id says how long it is.
const HAS_LENGTH: u64 = 1 << 15;

/// By path. Containers may have several builds at one path, and then the list does not say which is whose.
#[derive(Default)]
pub(super) struct BuildIds(FxHashMap<String, Option<BuildId>>);

impl BuildIds {
    pub(super) fn parse(mut list: &[u8]) -> Self {
        let mut ids = FxHashMap::default();
        while let Some((entry, rest)) =
            number(list, 6, 2).and_then(|size| list.split_at_checked(size as usize))
            && let Some(path) = entry.get(PATH_OFFSET..)
        {
            let padded = &entry[ID_OFFSET..][..LONGEST_ID];
            let length = match number(entry, 4, 2).unwrap_or(0) & HAS_LENGTH {
                0 => LONGEST_ID - padded.rchunks(4).take_while(|word| *word == [0; 4]).count() * 4,
                _ => LONGEST_ID.min(entry[ID_OFFSET + LONGEST_ID].into()),
            };
            let id = Some(BuildId(padded[..length].to_vec()));
            ids.entry(text(path))
                .and_modify(|known: &mut Option<_>| {
                    *known = known.take().filter(|known| Some(known) == id.as_ref())
                })
                .or_insert(id);
            list = rest;
        }
        Self(ids)
    }

    pub(super) fn get(&self, path: &str) -> Option<&BuildId> {
        self.0.get(path)?.as_ref()
    }
}

/// Where `perf record` and `perf archive` keep the `kind` of file of this build: `elf`, `vdso` or `kallsyms`.
pub(super) fn cached(id: &BuildId, kind: &str) -> Option<PathBuf> {
    let digits = id.to_string();
    let (first, rest) = digits.split_at_checked(2)?;
    let folder = std::env::var_os("PERF_BUILDID_DIR").map(PathBuf::from);
    let folder = folder.or_else(|| Some(std::env::home_dir()?.join(".debug")))?;
    Some(folder.join(".build-id").join(first).join(rest).join(kind))
}
