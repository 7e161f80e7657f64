//! Checked reading of the packed little-endian data that events are made of.

use std::fmt;

use perfbridge_trace::Guid;

/// A cursor. Every read gives `None` if the data ends first.
#[derive(Clone, Copy, Debug)]
pub struct Reader<'a>(&'a [u8]);

macro_rules! numbers {
    ($($name:ident),*) => {$(
        #[doc = concat!("The next `", stringify!($name), "`.")]
        #[inline]
        pub fn $name(&mut self) -> Option<$name> {
            self.array().map($name::from_le_bytes)
        }
    )*};
}

impl<'a> Reader<'a> {
    /// A cursor at the start of `bytes`.
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// What has not been read.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.0
    }

    /// Whether everything has been read.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The next `count` bytes.
    #[inline]
    pub fn bytes(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    /// Passes over `count` bytes.
    #[inline]
    pub fn skip(&mut self, count: usize) -> Option<&mut Self> {
        self.bytes(count)?;
        Some(self)
    }

    /// The next `N` bytes.
    #[inline]
    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (head, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*head)
    }

    numbers!(u8, u16, u32, u64, i64, f32, f64);

    /// The next pointer, of 4 bytes or else 8.
    #[inline]
    pub fn pointer(&mut self, size: u8) -> Option<u64> {
        if size == 4 { self.u32().map(u64::from) } else { self.u64() }
    }

    /// Every pointer that is left.
    pub fn pointers(mut self, size: u8) -> impl Iterator<Item = u64> {
        std::iter::from_fn(move || self.pointer(size))
    }

    /// The next GUID.
    #[inline]
    pub fn guid(&mut self) -> Option<Guid> {
        self.array().map(Guid)
    }

    /// UTF-16 text, up to a NUL.
    #[inline]
    pub fn utf16(&mut self) -> Option<Utf16<'a>> {
        let units = self.0.as_chunks().0;
        let length = units.iter().position(|&unit| unit == [0, 0])?;
        self.skip(2 * length + 2)?;
        Some(Utf16(&units[..length]))
    }

    /// 8-bit text, up to a NUL.
    pub fn c_string(&mut self) -> Option<&'a [u8]> {
        let text = self.bytes(self.0.iter().position(|&byte| byte == 0)?)?;
        self.skip(1)?;
        Some(text)
    }

    /// A cursor over as many bytes as the `u16` before them says.
    pub fn sized(&mut self) -> Option<Self> {
        let size = self.u16()?;
        self.bytes(size.into()).map(Self)
    }

    /// Windows' `TOKEN_USER`, of which it gives the security identifier: nothing, if there is no user.
    pub fn token_user(&mut self, pointer_size: u8) -> Option<&'a [u8]> {
        if self.u32()? == 0 {
            return Some(&[]);
        }
        let parts = *self.skip(2 * usize::from(pointer_size) - 4)?.0.get(1)?;
        self.bytes(8 + 4 * usize::from(parts))
    }

    /// A LEB128 number.
    #[inline]
    pub(crate) fn varint(&mut self) -> Option<u64> {
        let mut value = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = self.u8()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }

    #[inline]
    pub(crate) fn varint32(&mut self) -> Option<u32> {
        self.varint()?.try_into().ok()
    }

    /// UTF-8 text, after its length as a LEB128 number.
    pub(crate) fn utf8(&mut self) -> Option<String> {
        let length = self.varint32()?;
        Some(String::from_utf8_lossy(self.bytes(length as usize)?).into_owned())
    }
}

/// Text that stays in its event until it is displayed.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Utf16<'a>(&'a [[u8; 2]]);

impl<'a> Utf16<'a> {
    /// The text in `bytes`, which has no terminator.
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes.as_chunks().0)
    }

    /// Whether it has no characters.
    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    /// Adds it to `text`. Names are nearly always ASCII, which needs no decoding.
    pub(crate) fn append_to(self, text: &mut String) {
        text.reserve(self.0.len());
        if self.0.iter().all(|&[low, high]| low.is_ascii() && high == 0) {
            text.extend(self.0.iter().map(|&[low, _]| char::from(low & 0x7f)));
        } else {
            text.extend(self.chars());
        }
    }

    /// Its characters, with U+FFFD for a lone surrogate.
    fn chars(self) -> impl Iterator<Item = char> {
        char::decode_utf16(self.0.iter().map(|&unit| u16::from_le_bytes(unit)))
            .map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER))
    }
}

impl fmt::Display for Utf16<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        self.append_to(&mut text);
        f.write_str(&text)
    }
}

impl fmt::Debug for Utf16<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_string().fmt(f)
    }
}
