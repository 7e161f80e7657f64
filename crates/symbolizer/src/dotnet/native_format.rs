//! The compact integers, sparse arrays and hash tables that ReadyToRun sections are made of.

use crate::bytes::Bytes;

/// The length is in the number of one bits at the bottom of the first byte.
fn integer(bytes: &mut Bytes<'_>) -> Option<(u32, u32)> {
    match bytes.0.first()?.trailing_ones() + 1 {
        length @ ..=4 => Some((bytes.uint(length as usize)? >> length, 7 * length)),
        5 => bytes.u8().and(bytes.u32()).map(|value| (value, 32)),
        _ => None,
    }
}

pub(super) fn unsigned(bytes: &mut Bytes<'_>) -> Option<u32> {
    integer(bytes).map(|(value, _bits)| value)
}

fn signed(bytes: &mut Bytes<'_>) -> Option<i32> {
    integer(bytes).map(|(value, bits)| (value << (32 - bits)) as i32 >> (32 - bits))
}

/// An integer at `offset`, and the offset after it.
pub(super) fn unsigned_at(read: &impl Fn(u32) -> Option<[u8; 5]>, offset: u32) -> Option<(u32, u32)> {
    let window = read(offset)?;
    let mut bytes = Bytes(&window);
    Some((unsigned(&mut bytes)?, offset.checked_add((window.len() - bytes.0.len()) as u32)?))
}

/// The five bytes that an integer can take, with zeros past the end of `bytes`.
pub(super) fn window(bytes: &[u8], offset: u32) -> Option<[u8; 5]> {
    let rest = bytes.get(offset as usize..).filter(|rest| !rest.is_empty())?;
    Some(
        rest.first_chunk()
            .copied()
            .unwrap_or_else(|| std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0))),
    )
}

/// A sparse array: a binary tree for every 16 elements. `read` gives the [`window`] at an offset.
pub(super) struct Array<R> {
    read: R,
    length: u32,
    slot_width: u32,
    base: u32,
}

impl<R: Fn(u32) -> Option<[u8; 5]>> Array<R> {
    pub(super) fn parse(read: R) -> Option<Self> {
        let (header, base) = unsigned_at(&read, 0)?;
        let array = Self { length: header >> 2, slot_width: 1 << (header & 3).min(2), base, read };
        // A declared length that the slots do not back would cost time for nothing.
        if array.length > 0 {
            array.tree(array.length - 1)?;
        }
        Some(array)
    }

    fn tree(&self, index: u32) -> Option<u32> {
        let slot = (self.read)(self.base + index / 16 * self.slot_width)?;
        self.base.checked_add(Bytes(&slot).uint(self.slot_width as usize)?)
    }

    /// The offset of an element that is present.
    pub(super) fn get(&self, index: u32) -> Option<u32> {
        let mut offset = self.tree(index).filter(|_| index < self.length)?;
        for bit in [8, 4, 2, 1] {
            let (node, after) = unsigned_at(&self.read, offset)?;
            offset = match (index & bit != 0, node & 3) {
                (true, 2 | 3) => offset.checked_add(node >> 2)?,
                (false, 1 | 3) => after,
                (_, 0) if node >> 2 == index & 15 => return Some(after),
                _ => return None,
            };
        }
        Some(offset)
    }

    /// Shows `visit` the index and offset of each element that is present. It reads each node once.
    pub(super) fn try_for_each(&self, visit: &mut impl FnMut(u32, u32) -> Option<()>) -> Option<()> {
        (0..self.length).step_by(16).try_for_each(|first| self.walk(self.tree(first)?, first, 8, visit))
    }

    /// The subtree at `offset` holds the indexes from `first` on that differ from it in `bit` and below.
    fn walk(
        &self,
        offset: u32,
        first: u32,
        bit: u32,
        visit: &mut impl FnMut(u32, u32) -> Option<()>,
    ) -> Option<()> {
        if bit == 0 {
            return visit(first, offset);
        }
        let (node, after) = unsigned_at(&self.read, offset)?;
        // A lone element stands in for its subtree. An empty tree has one with an index of 16.
        if node & 3 == 0 && node >> 2 < 16 {
            visit(first & !15 | node >> 2, after)?;
        }
        if node & 1 != 0 {
            self.walk(after, first, bit / 2, visit)?;
        }
        if node & 2 != 0 {
            self.walk(offset.checked_add(node >> 2)?, first | bit, bit / 2, visit)?;
        }
        Some(())
    }
}

/// The offset of every value in a hash table.
pub(super) fn hash_table_values(table: &[u8]) -> Option<Vec<u32>> {
    let (&header, body) = table.split_first()?;
    let (buckets, width) = (1usize.checked_shl((header >> 2).into())?, 1 << (header & 3).min(2));
    let boundary =
        |bucket: usize| Some(Bytes::at(body, bucket.checked_mul(width)?)?.uint(width)? as usize + 1);
    // The buckets follow each other, so their items are one run.
    let end = boundary(buckets)?;
    let mut items = Bytes(table.get(boundary(0)?..end)?);
    let mut values = Vec::new();
    while let Some(_hash) = items.u8() {
        let position = u32::try_from(end - items.0.len()).ok()?;
        values.push(position.checked_add_signed(signed(&mut items)?)?);
    }
    Some(values)
}
