//! Little-endian fields, taken one after another from a slice.

/// What is left to read. Every method gives `None` past the end.
#[derive(Clone, Copy)]
pub(crate) struct Bytes<'a>(pub(crate) &'a [u8]);

impl<'a> Bytes<'a> {
    pub(crate) fn at(bytes: &'a [u8], offset: usize) -> Option<Self> {
        bytes.get(offset..).map(Self)
    }

    pub(crate) fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    pub(crate) fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.take(N)?.try_into().ok()
    }

    pub(crate) fn u8(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    pub(crate) fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_le_bytes)
    }

    pub(crate) fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub(crate) fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }

    /// An integer of up to four bytes.
    pub(crate) fn uint(&mut self, width: usize) -> Option<u32> {
        Some(self.take(width)?.iter().rev().fold(0, |value, &byte| value << 8 | u32::from(byte)))
    }

    /// UTF-8 text up to a NUL, which is skipped.
    pub(crate) fn text(&mut self) -> Option<String> {
        let text = self.take(memchr::memchr(0, self.0)?)?;
        self.u8().map(|_| String::from_utf8_lossy(text).into_owned())
    }

    /// ECMA-335's compressed integer: one, two or four bytes, the highest first.
    pub(crate) fn compressed(&mut self) -> Option<u32> {
        match self.u8()? {
            first @ ..0x80 => Some(first.into()),
            first @ ..0xc0 => Some(u16::from_be_bytes([first & 0x3f, self.u8()?]).into()),
            first @ ..0xe0 => self.array().map(|[b, c, d]| u32::from_be_bytes([first & 0x1f, b, c, d])),
            _ => None,
        }
    }

    /// The signed kind, whose sign is rotated into the lowest bit.
    pub(crate) fn compressed_signed(&mut self) -> Option<i32> {
        let bits = match self.0.first()? {
            ..0x80 => 6,
            0x80..0xc0 => 13,
            _ => 28,
        };
        let rotated = self.compressed()? as i32;
        Some((rotated >> 1) - ((rotated & 1) << bits))
    }
}

#[cfg(test)]
mod tests {
    use super::Bytes;

    /// The examples of ECMA-335, II.23.2.
    #[test]
    fn compressed_integers_read_as_the_standard_says() {
        let unsigned: [&[u8]; 4] = [&[0x7f], &[0xae, 0x57], &[0xc0, 0, 0x40, 0], &[0xff]];
        assert_eq!(
            unsigned.map(|bytes| Bytes(bytes).compressed()),
            [Some(0x7f), Some(0x2e57), Some(0x4000), None]
        );
        let signed: [&[u8]; 5] = [&[0x06], &[0x7b], &[0x80, 0x80], &[0x80, 0x01], &[0xc0, 0, 0, 1]];
        assert_eq!(
            signed.map(|bytes| Bytes(bytes).compressed_signed().unwrap()),
            [3, -3, 64, -8192, -268_435_456]
        );
    }
}
