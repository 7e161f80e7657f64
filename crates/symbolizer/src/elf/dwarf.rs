//! Inline frames and source lines.

use std::sync::Arc;

use perfbridge_trace::{BuildId, Checksum, SourceFile};
use rustc_hash::FxHashMap;

use super::dwarf_sections::{self, Reader, Sections};
use super::headers::Elf;
use crate::demangle;
use crate::module_symbols::{Line, Place};

type Context<'a> = addr2line::Context<Reader<'a>>;

/// A file that has DWARF. None of it is read until the addresses are known.
pub(super) struct Dwarf {
    own: Elf,
    /// What `dwz` moved out of it.
    shared: Option<Elf>,
}

impl Dwarf {
    /// `None` if there is more than [`Effort::max_dwarf_size`](crate::Effort::max_dwarf_size) allows.
    pub(super) fn within(max_size: u64, own: Elf, shared: Option<Elf>) -> Option<Self> {
        let size = dwarf_sections::cost(&own).saturating_add(shared.as_ref().map_or(0, dwarf_sections::cost));
        (size <= max_size).then_some(Self { own, shared })
    }

    /// Those of each address, outermost first. A function that DWARF does not name has an empty name.
    pub(super) fn places(&self, addresses: &[u64]) -> Option<Vec<Vec<Place>>> {
        let own = Sections::read(&self.own, addresses)?;
        // No code is in the shared file, so it lists no unit by address, and is read whole.
        let shared = self.shared.as_ref().map(|shared| Sections::read(shared, addresses).ok_or(()));
        let shared = shared.transpose().ok()?;
        let mut dwarf = own.parse();
        dwarf.sup = shared.as_ref().map(|shared| Arc::new(shared.parse()));
        let mut lookup = Lookup { context: Context::from_dwarf(dwarf).ok()?, files: FxHashMap::default() };
        Some(addresses.iter().map(|&address| lookup.places(address).unwrap_or_default()).collect())
    }
}

struct Lookup<'a> {
    context: Context<'a>,
    files: FxHashMap<String, Arc<SourceFile>>,
}

impl Lookup<'_> {
    fn places(&mut self, address: u64) -> Option<Vec<Place>> {
        // addr2line looks up the range that ends one past the address.
        address.checked_add(1)?;
        let mut frames = self.context.find_frames(address).skip_all_loads().ok()?;
        let mut places = Vec::new();
        while let Some(frame) = frames.next().ok()? {
            let name = frame.function.as_ref().and_then(|function| function.raw_name().ok());
            let line = frame.location.and_then(|location| {
                let (path, number) = (location.file?, location.line?);
                let file = self.files.entry(path.to_owned()).or_insert_with(|| {
                    let checksum = checksum(&self.context, address, path);
                    Arc::new(SourceFile { path: path.to_owned(), checksum, ..SourceFile::default() })
                });
                Some(Line { file: file.clone(), number })
            });
            places.push(Place {
                line,
                ..Place::new(name.as_deref().map(demangle::itanium).unwrap_or_default())
            });
        }
        places.reverse();
        Some(places)
    }
}

/// The MD5 that DWARF 5 may give, unless the unit has different files of that name.
fn checksum(context: &Context<'_>, address: u64, path: &str) -> Option<Checksum> {
    let unit = context.find_dwarf_and_unit(address).skip_all_loads()?;
    let header =
        unit.line_program.as_ref().map(|program| program.header()).filter(|header| header.file_has_md5())?;
    let mut sums = header.file_names().iter().filter_map(|file| {
        let name = unit.attr_string(file.path_name()).ok()?;
        let folder = path.strip_suffix(&*name.to_string_lossy())?;
        (folder.is_empty() || folder.ends_with(['/', '\\'])).then(|| file.md5())
    });
    let first = sums.next()?;
    sums.all(|sum| sum == first).then(|| Checksum::Md5(BuildId(first.to_vec())))
}
