//! A capture inside gzip.

use std::io::{self, Read};

use flate2::read::MultiGzDecoder;
use perfbridge_archive::limits::expansion;
use perfbridge_trace::Trace;

use super::expansion::too_far;
use super::{CUT_SHORT, Input, note};
use crate::Error;

pub(super) fn read(input: Input<'_>) -> Result<Trace, Error> {
    let reading = input.reading;
    let decoder = MultiGzDecoder::new(input.stream().take(u64::MAX));
    let mut inflating = Inflating::new(decoder, |decoder| u64::MAX - decoder.get_ref().limit());
    let result = Input::unpacked(&mut inflating, reading).read();
    match result {
        Ok(mut trace) if inflating.cut_short => {
            note(&mut trace, CUT_SHORT);
            Ok(trace)
        }
        Err(error) if inflating.cut_short => Err(Error::Unsupported(format!(
            "it is cut short, and too little is left ({error}); copy it again"
        ))),
        result => result,
    }
}

/// A decompressor that refuses a bomb, and takes an early end for the end.
pub(super) struct Inflating<D> {
    decoder: D,
    consumed: fn(&D) -> u64,
    produced: u64,
    pub(super) cut_short: bool,
}

impl<D> Inflating<D> {
    pub(super) fn new(decoder: D, consumed: fn(&D) -> u64) -> Self {
        Self { decoder, consumed, produced: 0, cut_short: false }
    }
}

impl<D: Read> Read for Inflating<D> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = match self.decoder.read(buffer) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                self.cut_short = true;
                0
            }
            result => result?,
        };
        self.produced += count as u64;
        if self.produced > expansion((self.consumed)(&self.decoder)) {
            return Err(too_far());
        }
        Ok(count)
    }
}
