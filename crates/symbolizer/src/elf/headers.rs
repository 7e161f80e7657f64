//! What an ELF file's headers say, kept without the file's content.

use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{CompressionHeader, FileHeader, ProgramHeader, SectionHeader};
use object::{CompressionFormat, Endianness, FileKind, ReadCache, ReadRef};
use perfbridge_trace::BuildId;

use crate::bytes::Bytes;
use crate::error::OrDamaged;
use crate::file::Stream;
use crate::mapped::Extent;
use crate::{Error, SharedFile};

/// A linked file has dozens.
const MAX_SECTIONS: u32 = 4096;
const MAX_NOTES: u64 = 64 << 10;
const MAX_NOTE_AREAS: usize = 16;

#[derive(Clone)]
pub(crate) struct Elf {
    pub(crate) file: SharedFile,
    pub(crate) build_id: Option<BuildId>,
    pub(crate) segments: Vec<Extent>,
    /// Where the file would end if nothing were appended.
    pub(crate) end: u64,
    pub(super) sections: Vec<Section>,
    pub(super) is_64_bit: bool,
    pub(super) endian: Endianness,
    pub(super) machine: elf::Machine,
}

#[derive(Clone)]
pub(crate) struct Section {
    pub(crate) size: u64,
    pub(super) name: String,
    pub(super) offset: u64,
    pub(crate) address: u64,
    pub(super) link: usize,
    pub(super) entry_size: u64,
    pub(super) is_code: bool,
    /// A debug file keeps the headers of sections whose content it lacks.
    is_stored: bool,
    pub(super) packing: Option<Packing>,
}

#[derive(Clone)]
pub(super) struct Packing {
    pub(super) format: CompressionFormat,
    pub(super) header_size: usize,
    pub(super) unpacked_size: u64,
}

impl Elf {
    pub(crate) fn parse(file: &SharedFile) -> Result<Self, Error> {
        let data = ReadCache::new(Stream::new(file));
        match FileKind::parse(&data) {
            Ok(FileKind::Elf64) => Self::parse_class::<FileHeader64<Endianness>>(file, &data),
            Ok(FileKind::Elf32) => Self::parse_class::<FileHeader32<Endianness>>(file, &data),
            _ => Err(Error::NotA("an ELF file")),
        }
    }

    fn parse_class<'a, H: FileHeader<Endian = Endianness>>(
        file: &SharedFile,
        data: impl ReadRef<'a>,
    ) -> Result<Self, Error> {
        let header = H::parse(data).or_damaged("ELF header")?;
        let endian = header.endian().or_damaged("ELF header")?;
        let programs = header.program_headers(endian, data).or_damaged("program header table")?;
        let loaded =
            programs.iter().filter(|program| program.p_type(endian) == elf::PT_LOAD).map(|program| {
                let (offset, size) = program.file_range(endian);
                Extent { offset, size, address: program.p_vaddr(endian).into() }
            });
        // The loader needs no sections, so a file runs without them and keeps its identity.
        let has_few = header.shnum(endian, data).is_ok_and(|count| count <= MAX_SECTIONS);
        let table = has_few.then(|| header.sections(endian, data).ok()).flatten().unwrap_or_default();
        let section = |section: &H::SectionHeader| {
            let name = table.section_name(endian, section).unwrap_or_default();
            Section::new(
                section,
                String::from_utf8_lossy(&name[..name.len().min(64)]).into_owned(),
                endian,
                data,
            )
        };

        let in_sections = table.iter().filter(|section| section.sh_size(endian).into() <= MAX_NOTES);
        let in_segments = programs.iter().filter(|program| program.file_range(endian).1 <= MAX_NOTES);
        let build_id = (in_sections.filter_map(|section| section.notes(endian, data).ok()?))
            .chain(in_segments.filter_map(|program| program.notes(endian, data).ok()?))
            .take(MAX_NOTE_AREAS)
            .flat_map(|mut notes| std::iter::from_fn(move || notes.next().ok()?))
            .find(|note| note.name() == elf::ELF_NOTE_GNU && note.n_type(endian) == elf::NT_GNU_BUILD_ID);

        let table_size = (table.len() * size_of::<H::SectionHeader>()) as u64;
        Ok(Self {
            file: file.clone(),
            build_id: build_id.map(|note| BuildId(note.desc().to_vec())),
            segments: loaded.collect(),
            end: table_size.saturating_add(header.e_shoff(endian).into()),
            sections: table.iter().map(section).collect(),
            is_64_bit: header.is_type_64(),
            endian,
            machine: header.e_machine(endian),
        })
    }

    /// The section of this name, if the file has its content.
    pub(crate) fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| section.is_stored && section.name == name)
    }

    /// A DWARF section, which old linkers rename when they compress it.
    pub(super) fn debug_section(&self, name: &str) -> Option<&Section> {
        self.section(name).or_else(|| self.section(&name.replacen('.', ".z", 1)))
    }
}

impl Section {
    fn new<'a, S: SectionHeader>(
        header: &S,
        name: String,
        endian: S::Endian,
        data: impl ReadRef<'a>,
    ) -> Self {
        let offset = header.sh_offset(endian).into();
        let packing = if name.starts_with(".zdebug") {
            data.read_bytes_at(offset, 12).ok().and_then(|header| {
                let unpacked_size = u64::from_be_bytes(Bytes(header.strip_prefix(b"ZLIB")?).array()?);
                Some(Packing { format: CompressionFormat::Zlib, header_size: 12, unpacked_size })
            })
        } else {
            header.compression(endian, data).ok().flatten().map(|(header, ..)| Packing {
                format: match header.ch_type(endian) {
                    elf::ELFCOMPRESS_ZLIB => CompressionFormat::Zlib,
                    elf::ELFCOMPRESS_ZSTD => CompressionFormat::Zstandard,
                    _ => CompressionFormat::Unknown,
                },
                header_size: size_of_val(header),
                unpacked_size: header.ch_size(endian).into(),
            })
        };
        Self {
            name,
            offset,
            size: header.sh_size(endian).into(),
            address: header.sh_addr(endian).into(),
            link: header.link(endian).0,
            entry_size: header.sh_entsize(endian).into(),
            is_code: header.sh_flags(endian).contains(elf::SHF_EXECINSTR),
            is_stored: header.file_range(endian).is_some(),
            packing,
        }
    }

    /// What reading it counts against [`Effort::max_dwarf_size`](crate::Effort::max_dwarf_size).
    pub(super) fn cost(&self) -> u64 {
        self.packing.as_ref().map_or(self.size, |packing| packing.unpacked_size.saturating_mul(4))
    }

    pub(super) fn contains(&self, address: u64) -> bool {
        address.checked_sub(self.address).is_some_and(|within| within < self.size)
    }
}
