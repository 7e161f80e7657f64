//! A capture inside gzip.

use std::io::Read;

use flate2::read::MultiGzDecoder;
use perfbridge_trace::Trace;

use super::expansion::Inflating;
use super::input::Input;
use crate::Error;
use crate::notes::{CUT_SHORT, note};

pub(super) fn read(input: Input<'_>) -> Result<Trace, Error> {
    let reading = input.reading;
    let decoder = MultiGzDecoder::new(input.stream().take(u64::MAX));
    let mut inflating = Inflating::new(decoder, |decoder| u64::MAX - decoder.get_ref().limit());
    match super::unpacked(&mut inflating, reading) {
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
