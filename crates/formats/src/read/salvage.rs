//! Saves what is left of a zip file that has lost its end, and with it its directory.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};

use flate2::bufread::DeflateDecoder;
use perfbridge_archive::Zip;

use super::expansion::Inflating;
use super::input::temporary_file;
use crate::Error;
use crate::bytes::number;

const SIGNATURE: &[u8] = b"PK\x03\x04";
const STORED: u64 = 0;
const DEFLATED: u64 = 8;
/// The longest data descriptor, which may lie between one entry and the next.
const DESCRIPTOR_SIZE: usize = 24;

/// A whole zip file with the entries that `input` still has. The last may be cut short.
pub(super) fn repack(input: impl Read) -> Result<File, Error> {
    let mut input = BufReader::new(input);
    let mut file = temporary_file()?;
    let mut zip = Zip::new(&mut file);
    while let Some(Header { name, method, stored_size }) = Header::next(&mut input) {
        let mut entry = zip.entry(&name)?;
        match method {
            STORED => io::copy(&mut (&mut input).take(stored_size), &mut entry)?,
            DEFLATED => {
                let mut content = Inflating::new(DeflateDecoder::new(&mut input), DeflateDecoder::total_in);
                io::copy(&mut content, &mut entry)?
            }
            _ => break,
        };
    }
    zip.finish()?;
    file.rewind()?;
    Ok(file)
}

/// An entry's local header.
struct Header {
    name: String,
    method: u64,
    stored_size: u64,
}

impl Header {
    fn next(input: &mut impl Read) -> Option<Self> {
        let mut bytes = |count: u64| {
            let mut bytes = Vec::new();
            (input.take(count).read_to_end(&mut bytes).ok()? as u64 == count).then_some(bytes)
        };
        let mut skipped = Vec::new();
        while !skipped.ends_with(SIGNATURE) {
            skipped.extend(bytes(1).filter(|_| skipped.len() < DESCRIPTOR_SIZE + SIGNATURE.len())?);
        }
        let fixed = bytes(26)?;
        let name = String::from_utf8_lossy(&bytes(number(&fixed, 22, 2)?)?).into_owned();
        bytes(number(&fixed, 24, 2)?)?;
        Some(Self { name, method: number(&fixed, 4, 2)?, stored_size: number(&fixed, 14, 4)? })
    }
}
