//! Reads what an ELF section holds, compressed or not.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;

use flate2::bufread::ZlibDecoder;
use object::{CompressedData, CompressionFormat};

use super::headers::{Elf, Packing, Section};
use crate::error::OrDamaged;
use crate::file::{self, Stream};
use crate::{Error, SharedFile};

const INFLATE_PIECE: usize = 64 << 10;

impl Elf {
    /// The size of a section's content, decompressed, if the file can back that.
    pub(super) fn content_size(&self, section: &Section) -> Result<u64, Error> {
        let size = section.packing.as_ref().map_or(section.size, |packing| packing.unpacked_size);
        if section.size > self.file.size() {
            return Err(Error::Damaged("section table"));
        }
        if size <= file::unpacked_limit(section.size) { Ok(size) } else { Err(Error::TooLarge("section")) }
    }

    /// A section's content, decompressed.
    pub(crate) fn read(&self, section: &Section) -> Result<Vec<u8>, Error> {
        let size = self.content_size(section)?;
        let stored = file::read(&self.file, section.offset, section.size, "section table")?;
        let Some(packing) = &section.packing else { return Ok(stored) };
        let data = stored.get(packing.header_size..).unwrap_or_default();
        let packed = CompressedData { format: packing.format, data, uncompressed_size: size };
        Ok(packed.decompress().or_damaged("compressed section")?.into_owned())
    }

    /// The same a piece at a time, for a caller that wants only parts of it.
    pub(super) fn content(&self, section: &Section) -> Result<Content, Error> {
        let stored = file::slice(&self.file, section.offset, section.size).or_damaged("section table")?;
        let plain = |file: SharedFile| Content::Plain(BufReader::new(Stream::new(&file)));
        Ok(match section.packing {
            None => plain(stored),
            Some(Packing { format: CompressionFormat::Zlib, header_size, .. }) => {
                let mut packed = BufReader::with_capacity(INFLATE_PIECE, Stream::new(&stored));
                packed.seek_relative(header_size as i64)?;
                Content::Deflated(Box::new(BufReader::with_capacity(INFLATE_PIECE, ZlibDecoder::new(packed))))
            }
            Some(_) => plain(Arc::new(self.read(section)?)),
        })
    }
}

/// A section's content, which can only be read forwards.
pub(super) enum Content {
    Plain(BufReader<Stream>),
    Deflated(Box<BufReader<ZlibDecoder<BufReader<Stream>>>>),
}

impl Content {
    pub(super) fn fill(&mut self, buffer: &mut [u8]) -> io::Result<()> {
        match self {
            Self::Plain(reader) => reader.read_exact(buffer),
            Self::Deflated(reader) => reader.read_exact(buffer),
        }
    }

    pub(super) fn skip(&mut self, mut size: usize) -> io::Result<()> {
        match self {
            Self::Plain(reader) => reader.seek_relative(size as i64)?,
            Self::Deflated(reader) => {
                while let step @ 1.. = reader.fill_buf()?.len().min(size) {
                    reader.consume(step);
                    size -= step;
                }
            }
        }
        Ok(())
    }
}
