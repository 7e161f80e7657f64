//! Inline frames and source lines.

use std::sync::Arc;

use gimli::{EndianArcSlice, Reader as _, RunTimeEndian, SectionId};
use object::Endianness;
use perfbridge_trace::{BuildId, Checksum, SourceFile};
use rustc_hash::FxHashMap;

use super::headers::{Elf, Section};
use crate::error::OrDamaged;
use crate::module_symbols::{Line, Place};
use crate::{Error, demangle};

type Reader = EndianArcSlice<RunTimeEndian>;

/// All that an address needs. Variables' locations and macros, which are large, stay packed on disk.
const NEEDED: [SectionId; 10] = [
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugAranges,
    SectionId::DebugInfo,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
];

pub(super) struct Dwarf {
    context: addr2line::Context<Reader>,
    files: FxHashMap<String, Arc<SourceFile>>,
}

impl Dwarf {
    pub(super) fn load(elf: &Elf, shared: Option<&Elf>, max_size: u64) -> Result<Self, Error> {
        let files = [elf].into_iter().chain(shared);
        let sections = files.flat_map(|elf| NEEDED.iter().filter_map(|id| elf.debug_section(id.name())));
        if sections.map(Section::cost).fold(0, u64::saturating_add) > max_size {
            return Err(Error::TooLarge("DWARF"));
        }
        let mut dwarf = gimli::Dwarf::load(|id| section(elf, id))?;
        if let Some(shared) = shared {
            dwarf.load_sup(|id| section(shared, id))?;
        }
        Ok(Self {
            context: addr2line::Context::from_dwarf(dwarf).or_damaged("DWARF")?,
            files: FxHashMap::default(),
        })
    }

    /// Outermost first. A function that DWARF does not name has an empty name.
    pub(super) fn places(&mut self, address: u64) -> Option<Vec<Place>> {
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

fn section(elf: &Elf, id: SectionId) -> Result<Reader, Error> {
    let section = elf.debug_section(id.name()).filter(|_| NEEDED.contains(&id));
    let bytes = section.map(|section| elf.read(section)).transpose()?.unwrap_or_default();
    let endian = if elf.endian == Endianness::Little { RunTimeEndian::Little } else { RunTimeEndian::Big };
    Ok(Reader::new(bytes.into(), endian))
}

/// The MD5 that DWARF 5 may give, unless the unit has different files of that name.
fn checksum(context: &addr2line::Context<Reader>, address: u64, path: &str) -> Option<Checksum> {
    let unit = context.find_dwarf_and_unit(address).skip_all_loads()?;
    let header =
        unit.line_program.as_ref().map(|program| program.header()).filter(|header| header.file_has_md5())?;
    let mut sums = header.file_names().iter().filter_map(|file| {
        let name = unit.attr_string(file.path_name()).ok()?;
        let folder = path.strip_suffix(&*name.to_string_lossy().ok()?)?;
        (folder.is_empty() || folder.ends_with(['/', '\\'])).then(|| file.md5())
    });
    let first = sums.next()?;
    sums.all(|sum| sum == first).then(|| Checksum::Md5(BuildId(first.to_vec())))
}
