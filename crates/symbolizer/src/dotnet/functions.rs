//! Where each piece of a ReadyToRun image's code begins and ends.

use std::ops::Range;

use super::entry_points::{Entry, EntryPoints};
use super::header::{Header, RUNTIME_FUNCTIONS};
use crate::mapped::Extent;
use crate::pe::Pe;
use crate::{Error, SharedFile};

/// The RVAs of the runtime functions, in order.
pub(super) struct Bounds(Vec<Range<u32>>);

impl Bounds {
    pub(super) fn read(pe: &Pe, header: &Header) -> Result<Self, Error> {
        pe.function_bounds(&header.sections.read(pe, RUNTIME_FUNCTIONS)?).map(Self)
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn start(&self, function: usize) -> Option<u32> {
        self.0.get(function).map(|bounds| bounds.start)
    }

    pub(super) fn function_at(&self, rva: u32) -> Option<usize> {
        let function = self.0.partition_point(|bounds| bounds.start <= rva).checked_sub(1)?;
        (rva < self.0[function].end).then_some(function)
    }
}

/// A method's body, or another contiguous piece of its code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReadyToRunFunction {
    /// The RVA of its first byte.
    pub begin: u32,
    /// The RVA after its last byte.
    pub end: u32,
    /// Where its first byte lies in the file.
    pub file_offset: u64,
    /// No call to the method starts here: it is a handler, a filter, or the method's cold part.
    pub is_funclet: bool,
}

/// The functions of an x64 or arm64 ReadyToRun image, without names, for unwinding.
pub struct ReadyToRunFunctions {
    bounds: Bounds,
    is_funclet: Vec<bool>,
    sections: Vec<Extent>,
}

impl ReadyToRunFunctions {
    /// Reads the image's tables. It keeps no hold on `file`.
    pub fn parse(file: &SharedFile) -> Result<Self, Error> {
        let pe = Pe::parse(file)?;
        let header = Header::parse(&pe)?;
        let bounds = Bounds::read(&pe, &header)?;
        let entries = EntryPoints::read(&pe, &header, bounds.len())?.entries;
        let is_funclet =
            entries.iter().map(|entry| matches!(entry, Entry::Funclet | Entry::ColdPart(_))).collect();
        Ok(Self { bounds, is_funclet, sections: pe.sections })
    }

    /// The function that holds `rva`. Thunks and padding are in none.
    pub fn function_at(&self, rva: u32) -> Option<ReadyToRunFunction> {
        let function = self.bounds.function_at(rva)?;
        let Range { start: begin, end } = self.bounds.0[function];
        let file_offset = self.sections.iter().find_map(|section| section.offset_of(begin.into()))?;
        Some(ReadyToRunFunction { begin, end, file_offset, is_funclet: self.is_funclet[function] })
    }
}
