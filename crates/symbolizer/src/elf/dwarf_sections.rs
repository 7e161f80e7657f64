//! Reads only as much of a file's DWARF as some addresses need.
//!
//! A profile meets a few of a library's thousand units, and addr2line would parse the head of each. So `.debug_info`
//! and `.debug_line` get only the units that matter, at their own offsets. The rest is zeros that are never touched,
//! and so take no memory.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use gimli::{
    Abbreviations, AttributeValue, DebugAbbrevOffset, DebugInfoOffset, Endianity, RunTimeEndian, SectionId,
};
use object::Endianness;
use rustc_hash::FxHashMap;

use super::content::Content;
use super::headers::{Elf, Section};

pub(super) type Reader<'a> = gimli::EndianSlice<'a, RunTimeEndian>;

/// With the two that are read in part, all that an address needs. Variables' locations and macros stay on disk.
const READ_WHOLE: [SectionId; 8] = [
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugAranges,
    SectionId::DebugLineStr,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
];
const READ_IN_PART: [SectionId; 2] = [SectionId::DebugInfo, SectionId::DebugLine];

/// How many references addr2line follows from a function to its name.
const MAX_REFERENCES: usize = 16;
const TYPE_UNIT_HEADER_SIZE: usize = 24;

/// What reading them counts against [`Effort::max_dwarf_size`](crate::Effort::max_dwarf_size).
pub(super) fn cost(elf: &Elf) -> u64 {
    let sections = READ_WHOLE.iter().chain(&READ_IN_PART).filter_map(|id| elf.debug_section(id.name()));
    sections.map(Section::cost).fold(0, u64::saturating_add)
}

pub(super) struct Sections {
    endian: RunTimeEndian,
    bytes: FxHashMap<SectionId, Vec<u8>>,
    /// Each table is parsed once, though `dwz` has thousands of units share one.
    abbreviations: FxHashMap<DebugAbbrevOffset, Arc<Abbreviations>>,
}

impl Sections {
    /// `None` if they are damaged.
    pub(super) fn read(elf: &Elf, addresses: &[u64]) -> Option<Self> {
        let endian =
            if elf.endian == Endianness::Little { RunTimeEndian::Little } else { RunTimeEndian::Big };
        let mut this = Self { endian, bytes: FxHashMap::default(), abbreviations: FxHashMap::default() };
        for id in READ_WHOLE {
            if let Some(section) = elf.debug_section(id.name()) {
                this.bytes.insert(id, elf.read(section).ok()?);
            }
        }
        let (info, line_programs) = this.read_info(elf, addresses)?;
        this.bytes.insert(SectionId::DebugInfo, info);
        if let Some(section) = elf.debug_section(SectionId::DebugLine.name()) {
            let mut lines = Sparse::new(elf, section, endian)?;
            // addr2line leaves out a unit whose line program is damaged.
            lines.read_units(line_programs);
            this.bytes.insert(SectionId::DebugLine, lines.bytes);
        }
        Some(this)
    }

    pub(super) fn parse(&self) -> gimli::Dwarf<Reader<'_>> {
        let Ok(mut dwarf) = gimli::Dwarf::load(|id| Ok::<_, std::convert::Infallible>(self.reader(id)));
        for (&offset, table) in &self.abbreviations {
            dwarf.abbreviations_cache.set::<Reader<'_>>(offset, table.clone());
        }
        dwarf
    }

    fn reader(&self, id: SectionId) -> Reader<'_> {
        Reader::new(self.bytes.get(&id).map_or(&[], Vec::as_slice), self.endian)
    }

    fn abbreviations(&mut self, offset: DebugAbbrevOffset) -> gimli::Result<Arc<Abbreviations>> {
        if !self.abbreviations.contains_key(&offset) {
            let table =
                gimli::DebugAbbrev::from(self.reader(SectionId::DebugAbbrev)).abbreviations(offset)?;
            self.abbreviations.insert(offset, Arc::new(table));
        }
        Ok(self.abbreviations[&offset].clone())
    }

    /// The units that may hold `addresses` and those that name their functions, and where their line programs start.
    fn read_info(&mut self, elf: &Elf, addresses: &[u64]) -> Option<(Vec<u8>, BTreeSet<usize>)> {
        let holds_an_address = self.listed_units(addresses).unwrap_or_default();
        let mut info = Sparse::new(elf, elf.debug_section(SectionId::DebugInfo.name())?, self.endian)?;
        // Some compilers list none of their units, which may therefore hold any address.
        let starts = info.read_each_unit_if(|start| holds_an_address.get(&start) != Some(&false))?;

        let (mut unexamined, mut line_programs) =
            (BTreeSet::from_iter(info.units.keys().copied()), BTreeSet::new());
        for round in 0..=MAX_REFERENCES {
            let mut links = Links::default();
            for &start in &unexamined {
                // addr2line meets the same damage, and then does without what follows it.
                _ = links.add_those_of(self, &info.bytes, start);
            }
            line_programs.append(&mut links.line_programs);
            let unit_of = |offset| starts[..starts.partition_point(|&start| start <= offset)].last().copied();
            unexamined = links.entries.into_iter().filter_map(unit_of).collect();
            unexamined.retain(|start| !info.units.contains_key(start));
            if unexamined.is_empty() || round == MAX_REFERENCES {
                break;
            }
            info.read_units(unexamined.iter().copied())?;
        }
        Some((info.with_gaps_hidden(), line_programs))
    }

    /// Whether each unit in `.debug_aranges` holds one of `addresses`.
    fn listed_units(&self, addresses: &[u64]) -> gimli::Result<FxHashMap<usize, bool>> {
        let addresses = BTreeSet::from_iter(addresses);
        let mut units = FxHashMap::default();
        let mut headers = gimli::DebugAranges::from(self.reader(SectionId::DebugAranges)).headers();
        while let Some(header) = headers.next()? {
            let holds_one = units.entry(header.debug_info_offset().0).or_default();
            let mut entries = header.entries();
            while let Some(entry) = entries.next()? {
                let gimli::Range { begin, end } = entry.range();
                *holds_one |= addresses.range::<u64, _>(begin..).next().is_some_and(|&&first| first < end);
            }
        }
        Ok(units)
    }
}

/// What units point at outside themselves.
#[derive(Default)]
struct Links {
    line_programs: BTreeSet<usize>,
    /// Link-time optimization and `dwz` put a function's name in another unit than its code.
    entries: Vec<usize>,
}

impl Links {
    fn add_those_of(&mut self, sections: &mut Sections, info: &[u8], start: usize) -> gimli::Result<()> {
        let is_link = |spec: &gimli::AttributeSpecification| match spec.name() {
            gimli::DW_AT_abstract_origin | gimli::DW_AT_specification => {
                spec.form() == gimli::DW_FORM_ref_addr
            }
            name => name == gimli::DW_AT_stmt_list,
        };
        let header =
            gimli::DebugInfo::new(info, sections.endian).header_from_offset(DebugInfoOffset(start))?;
        let abbreviations = sections.abbreviations(header.debug_abbrev_offset())?;
        let mut entries = header.entries_raw(&abbreviations, None)?;
        while !entries.is_empty() {
            let Some(specs) = entries.read_abbreviation()?.map(gimli::Abbreviation::attributes) else {
                continue;
            };
            if !specs.iter().any(is_link) {
                entries.skip_attributes(specs)?;
                continue;
            }
            for spec in specs {
                match entries.read_attribute(*spec)?.value() {
                    AttributeValue::DebugLineRef(offset) => _ = self.line_programs.insert(offset.0),
                    AttributeValue::DebugInfoRef(offset) if is_link(spec) => self.entries.push(offset.0),
                    _ => {}
                }
            }
        }
        Ok(())
    }
}

/// A section that consists of units, each of which starts with its length. Only some have been read.
struct Sparse<'a> {
    elf: &'a Elf,
    section: &'a Section,
    endian: RunTimeEndian,
    bytes: Vec<u8>,
    /// The start and the end of those that have.
    units: BTreeMap<usize, usize>,
}

impl<'a> Sparse<'a> {
    fn new(elf: &'a Elf, section: &'a Section, endian: RunTimeEndian) -> Option<Self> {
        let bytes = vec![0; elf.content_size(section).ok()?.try_into().ok()?];
        Some(Self { elf, section, endian, bytes, units: BTreeMap::new() })
    }

    /// Goes through the whole section, and returns the start of every unit.
    fn read_each_unit_if(&mut self, is_wanted: impl Fn(usize) -> bool) -> Option<Vec<usize>> {
        let mut content = self.elf.content(self.section).ok()?;
        let (mut starts, mut start) = (Vec::new(), 0);
        while start < self.bytes.len() {
            starts.push(start);
            start = self.pass_unit(&mut content, start, is_wanted(start))?;
        }
        Some(starts)
    }

    /// Goes only as far as the last of `starts`, which are in order.
    fn read_units(&mut self, starts: impl IntoIterator<Item = usize>) -> Option<()> {
        let (mut content, mut position, size) = (self.elf.content(self.section).ok()?, 0, self.bytes.len());
        for start in starts.into_iter().take_while(|&start| start < size) {
            content.skip(start.checked_sub(position)?).ok()?;
            position = self.pass_unit(&mut content, start, true)?;
        }
        Some(())
    }

    /// Moves `content` past the unit that it is at, and returns that unit's end.
    fn pass_unit(&mut self, content: &mut Content, start: usize, is_wanted: bool) -> Option<usize> {
        let mut head = [0; 12];
        content.fill(&mut head[..4]).ok()?;
        let (head, length) = match self.endian.read_u32(&head) {
            u32::MAX => {
                content.fill(&mut head[4..]).ok()?;
                (&head[..], self.endian.read_u64(&head[4..]).try_into().ok()?)
            }
            length => (&head[..4], length as usize),
        };
        let end =
            (start + head.len()).checked_add(length).filter(|&end| end <= self.bytes.len() && length > 0)?;
        // A tiny one could not be hidden.
        if is_wanted || end - start < TYPE_UNIT_HEADER_SIZE {
            let (own_head, body) = self.bytes[start..end].split_at_mut(head.len());
            own_head.copy_from_slice(head);
            content.fill(body).ok()?;
            self.units.insert(start, end);
        } else {
            content.skip(length).ok()?;
        }
        Some(end)
    }

    /// For `.debug_info`: each run of unread units becomes one DWARF 5 type unit, which addr2line steps over.
    fn with_gaps_hidden(mut self) -> Vec<u8> {
        let mut position = 0;
        for (&start, &end) in &self.units {
            hide(&mut self.bytes, position..start, self.endian);
            position = end;
        }
        self.bytes.truncate(position);
        self.bytes
    }
}

fn hide(info: &mut [u8], gap: Range<usize>, endian: RunTimeEndian) {
    let length = gap.len().saturating_sub(4) as u32;
    if let Some(header) = info[gap].first_chunk_mut::<TYPE_UNIT_HEADER_SIZE>() {
        endian.write_u32(header, length);
        endian.write_u16(&mut header[4..], 5);
        let address_size = 8;
        header[6..8].copy_from_slice(&[gimli::DW_UT_type.0, address_size]);
    }
}
