//! Numbers as exact text, fast enough for millions of samples.

use std::io::{self, Write};

pub(crate) fn integer(out: &mut impl Write, value: impl itoa::Integer) -> io::Result<()> {
    out.write_all(itoa::Buffer::new().format(value).as_bytes())
}

/// Writes `value / scale` with no more digits than it needs. `scale` is a power of ten.
pub(crate) fn decimal(out: &mut impl Write, value: i64, scale: i64) -> io::Result<()> {
    let (magnitude, scale) = (value.unsigned_abs(), scale.unsigned_abs());
    if value < 0 {
        out.write_all(b"-")?;
    }
    integer(out, magnitude / scale)?;
    if magnitude.is_multiple_of(scale) {
        return Ok(());
    }
    // Adding the scale keeps the fraction's leading zeros, behind a 1.
    let mut digits = itoa::Buffer::new();
    out.write_all(b".")?;
    out.write_all(&digits.format(magnitude % scale + scale).trim_end_matches('0').as_bytes()[1..])
}

/// A time as [`decimal`] takes it.
pub(crate) fn signed(time: u64) -> i64 {
    time.try_into().unwrap_or(i64::MAX)
}

#[cfg(test)]
mod tests {
    #[test]
    fn decimals_are_exact_and_short() {
        let text = |value| {
            let mut out = Vec::new();
            super::decimal(&mut out, value, 1_000_000).unwrap();
            String::from_utf8(out).unwrap()
        };
        assert_eq!(
            [0, 2_000_000, 250_000, -1, i64::MIN].map(text),
            ["0", "2", "0.25", "-0.000001", "-9223372036854.775808"]
        );
    }
}
