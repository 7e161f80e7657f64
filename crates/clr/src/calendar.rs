//! Windows' two ways of storing a date, which both kinds of trace use.

use crate::bytes::Reader;

const DAY: i64 = 86_400_000_000_000;

/// Reads a `SYSTEMTIME` as nanoseconds since 1970. The inner `None` is a date out of range.
pub(crate) fn read_system_time(reader: &mut Reader<'_>) -> Option<Option<i64>> {
    let mut parts = [0; 8];
    for part in &mut parts {
        *part = i64::from(reader.u16()?);
    }
    let [year, month, _weekday, day, hour, minute, second, millisecond] = parts;
    let days = days_since_1970(year, month, day);
    let milliseconds = (((days * 24 + hour) * 60 + minute) * 60 + second) * 1000 + millisecond;
    Some(milliseconds.checked_mul(1_000_000))
}

/// A `FILETIME`, which counts hundreds of nanoseconds from 1601, as nanoseconds since 1970.
pub fn from_file_time(ticks: i64) -> Option<i64> {
    ticks.checked_sub(116_444_736_000_000_000)?.checked_mul(100)
}

/// Nanoseconds since 1970 as the fields of a `SYSTEMTIME`.
pub(crate) fn system_time(time: i64) -> [u16; 8] {
    let (days, milliseconds) = (time.div_euclid(DAY), time.rem_euclid(DAY) / 1_000_000);
    let is_past = |year, month| days_since_1970(year, month, 1) <= days;
    let year = (1600..=1972 + days / 365).rev().find(|&year| is_past(year, 1)).unwrap_or(1600);
    let month = (1..=12).rev().find(|&month| is_past(year, month)).unwrap_or(1);
    let (weekday, day) = ((days + 4).rem_euclid(7), days - days_since_1970(year, month, 1) + 1);
    let (hour, minute, second) =
        (milliseconds / 3_600_000, milliseconds / 60_000 % 60, milliseconds / 1000 % 60);
    [year, month, weekday, day, hour, minute, second, milliseconds % 1000].map(|field| field as u16)
}

/// Nanoseconds since 1970 as `2024-02-29T23:59:59.123Z`.
pub fn iso_8601(time: i64) -> String {
    let [year, month, _, day, hour, minute, second, millisecond] = system_time(time);
    format!("{year}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}.{millisecond:03}Z")
}

fn days_since_1970(year: i64, month: i64, day: i64) -> i64 {
    // Counting years from March puts the leap day last.
    let (year, month) = if month > 2 { (year, month - 3) } else { (year - 1, month + 9) };
    365 * year + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + day - 719_469
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_agree_with_the_unix_clock() {
        let leap_day = [2024u16, 2, 4, 29, 23, 59, 59, 123].map(u16::to_le_bytes).concat();
        let time = read_system_time(&mut Reader::new(&leap_day)).flatten().unwrap();
        assert_eq!(time, 1_709_251_199_123_000_000);
        assert_eq!(iso_8601(time), "2024-02-29T23:59:59.123Z");
        assert_eq!(iso_8601(-1), "1969-12-31T23:59:59.999Z");
        assert_eq!(iso_8601(i64::MIN), "1677-09-21T00:12:43.145Z");
    }
}
