//! Tables of runtime functions: a native image's exception table, or the like of it in a ReadyToRun image.

use std::ops::Range;

use super::Pe;
use crate::Error;
use crate::blocks::Blocks;
use crate::bytes::Bytes;

const X64: u16 = 0x8664;
const ARM64: u16 = 0xaa64;
/// An image's machine is XORed with a mark of its system: Windows, Linux, macOS, FreeBSD.
const SYSTEMS: [u16; 4] = [0, 0x7b79, 0x4644, 0xadc4];

impl Pe {
    /// The RVAs of each function in `table`, in order.
    pub(crate) fn function_bounds(&self, table: &[u8]) -> Result<Vec<Range<u32>>, Error> {
        let is = |machine| SYSTEMS.contains(&(self.machine ^ machine));
        let bounds: Option<Vec<_>> = if is(X64) {
            table.chunks_exact(12).map(Bytes).map(|mut row| Some(row.u32()?..row.u32()?)).collect()
        } else if is(ARM64) {
            let unwind_data = Blocks::new(self.file.clone());
            table.chunks_exact(8).map(|row| arm64_bounds(Bytes(row), self, &unwind_data)).collect()
        } else {
            return Err(Error::NotA("compiled for x64 or arm64"));
        };
        let sorted = bounds.filter(|bounds| bounds.is_sorted_by_key(|bounds| bounds.start));
        let mut bounds = sorted.ok_or(Error::Damaged("table of functions"))?;
        bounds.shrink_to_fit();
        Ok(bounds)
    }
}

/// The length is in the unwind data, which is packed into the row or lies at an RVA.
fn arm64_bounds(mut row: Bytes<'_>, pe: &Pe, file: &Blocks) -> Option<Range<u32>> {
    let (begin, unwind) = (row.u32()?, row.u32()?);
    let instructions = if unwind & 3 != 0 {
        unwind >> 2 & 0x7ff
    } else {
        let mut word = [0; 4];
        file.fill(pe.file_offset(unwind)?, &mut word)?;
        u32::from_le_bytes(word) & 0x3ffff
    };
    Some(begin..begin.checked_add(instructions * 4)?)
}
