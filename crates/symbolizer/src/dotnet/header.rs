//! The headers that lead to an image's metadata and to its ReadyToRun sections.

use object::pe::IMAGE_DIRECTORY_ENTRY_COM_DESCRIPTOR;

use crate::Error;
use crate::bytes::Bytes;
use crate::error::OrDamaged;
use crate::pe::{Directory, Pe};

pub(super) const RUNTIME_FUNCTIONS: u32 = 102;
pub(super) const METHOD_ENTRY_POINTS: u32 = 103;
pub(super) const DEBUG_INFO: u32 = 105;
pub(super) const CALL_THUNKS: u32 = 106;
pub(super) const INSTANCE_ENTRY_POINTS: u32 = 109;
pub(super) const MANIFEST_METADATA: u32 = 112;
const COMPONENT_ASSEMBLIES: u32 = 115;
pub(super) const MANIFEST_MVIDS: u32 = 118;
pub(super) const HOT_COLD_MAP: u32 = 120;

/// The format defines about 25.
const MAX_SECTIONS: u32 = 256;
/// The whole framework with ASP.NET Core has about 300.
const MAX_COMPONENTS: usize = 8192;

pub(super) struct CliHeader {
    pub(super) metadata: Directory,
    native_header: Directory,
}

impl CliHeader {
    pub(super) fn of(pe: &Pe) -> Option<Self> {
        Self::at(pe, pe.directory(IMAGE_DIRECTORY_ENTRY_COM_DESCRIPTOR)?.rva)
    }

    fn at(pe: &Pe, rva: u32) -> Option<Self> {
        let bytes = pe.read(Directory { rva, size: 72 }, "CLI header").ok()?;
        let directory = |offset| Directory::parse(&mut Bytes::at(&bytes, offset)?);
        Some(Self { metadata: directory(8)?, native_header: directory(64)? })
    }
}

/// The RVA of a composite image's header, which it exports.
pub(crate) fn composite_header(pe: &Pe) -> Option<u32> {
    pe.exports()?.into_iter().find(|(_, name)| name == "RTR_HEADER").map(|(rva, _)| rva)
}

/// The sections of an image, or of one assembly in a composite image.
pub(super) struct Sections(Vec<(u32, Directory)>);

impl Sections {
    fn at(pe: &Pe, rva: u32) -> Option<Self> {
        let header = pe.read(Directory { rva, size: 8 }, "header").ok()?;
        let count = Bytes::at(&header, 4)?.u32().filter(|&count| count <= MAX_SECTIONS)?;
        let rows = pe.read(Directory { rva: rva.checked_add(8)?, size: count * 12 }, "header").ok()?;
        let mut rows = Bytes(&rows);
        (0..count).map(|_| Some((rows.u32()?, Directory::parse(&mut rows)?))).collect::<Option<_>>().map(Self)
    }

    pub(super) fn get(&self, kind: u32) -> Option<Directory> {
        self.0.iter().find(|&&(found, _)| found == kind).map(|&(_, section)| section)
    }

    /// A section's content, which is empty if there is no such section.
    pub(super) fn read(&self, pe: &Pe, kind: u32) -> Result<Vec<u8>, Error> {
        pe.read(self.get(kind).unwrap_or_default(), "ReadyToRun section table")
    }
}

/// One assembly in a composite image.
pub(super) struct Component {
    pub(super) sections: Sections,
    /// Its metadata, if that was moved out of its own file.
    pub(super) metadata: Option<Directory>,
}

pub(super) struct Header {
    /// Major and minor.
    pub(super) version: (u16, u16),
    pub(super) sections: Sections,
    /// In the order of the manifest's `AssemblyRef` rows. Empty unless the image is composite.
    pub(super) components: Vec<Component>,
}

impl Header {
    pub(super) fn parse(pe: &Pe) -> Result<Self, Error> {
        let not_ready_to_run = || Error::NotA("a ReadyToRun image");
        let own = CliHeader::of(pe).map(|cli| cli.native_header.rva).filter(|&rva| rva != 0);
        let rva = own.or_else(|| composite_header(pe)).ok_or_else(not_ready_to_run)?;
        let start = pe.read(Directory { rva, size: 8 }, "ReadyToRun header")?;
        let mut version = Bytes(start.strip_prefix(b"RTR\0").ok_or_else(not_ready_to_run)?);
        let sections = Sections::at(pe, rva.saturating_add(8)).or_damaged("ReadyToRun header")?;

        let table = sections.read(pe, COMPONENT_ASSEMBLIES)?;
        if table.len() / 16 > MAX_COMPONENTS {
            return Err(Error::TooLarge("list of assemblies"));
        }
        let component = |row| {
            let mut row = Bytes(row);
            let (cli, core) = (Directory::parse(&mut row)?, Directory::parse(&mut row)?);
            Some(Component {
                sections: Sections::at(pe, core.rva)?,
                metadata: CliHeader::at(pe, cli.rva).map(|cli| cli.metadata),
            })
        };
        Ok(Self {
            version: version.u16().zip(version.u16()).or_damaged("ReadyToRun header")?,
            components: table
                .chunks(16)
                .map(component)
                .collect::<Option<_>>()
                .or_damaged("list of assemblies")?,
            sections,
        })
    }

    /// The module index of the manifest's first `AssemblyRef`, in an image whose own metadata has `own` of them.
    pub(super) fn first_manifest_index(&self, own: u32) -> u32 {
        // From 6.3 on, the manifest itself takes an index.
        own.saturating_add(if self.version >= (6, 3) { 2 } else { 1 })
    }
}
