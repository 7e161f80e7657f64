//! Windows' two ways of storing a date, which both kinds of trace use.

use crate::bytes::Reader;

const NANOSECONDS: i64 = 1_000_000_000;

/// Reads a `SYSTEMTIME` as nanoseconds since 1970. The inner `None` is a date out of range.
pub(crate) fn read_system_time(reader: &mut Reader<'_>) -> Option<Option<i64>> {
    let mut parts = [0; 8];
    for part in &mut parts {
        *part = i64::from(reader.u16()?);
    }
    let [year, month, _weekday, day, hour, minute, second, millisecond] = parts;
    // Counting years from March puts the leap day last.
    let (year, month) = if month > 2 { (year, month - 3) } else { (year - 1, month + 9) };
    let days = 365 * year + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + day - 719_469;
    let milliseconds = (((days * 24 + hour) * 60 + minute) * 60 + second) * 1000 + millisecond;
    Some(milliseconds.checked_mul(NANOSECONDS / 1000))
}
