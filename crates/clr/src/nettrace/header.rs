//! What a stream says of itself.

use super::framing::Version;
use crate::bytes::Reader;
use crate::calendar::read_system_time;

/// What a stream says of itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Header {
    /// When the session started, in nanoseconds on the clock of its events.
    pub start: u64,
    /// The same moment, in nanoseconds since 1970 (UTC).
    pub started_at: Option<i64>,
    /// 4 or 8.
    pub pointer_size: u8,
    /// The process's id in its own pid namespace, unless the stream covers several processes.
    pub pid: Option<u32>,
    /// The number of CPUs.
    pub cpu_count: Option<u32>,
    /// The nanoseconds that the runtime's sampler sleeps between its rounds.
    pub sampling_interval: Option<u32>,
    ticks_per_second: u64,
}

impl Header {
    /// The header of the part of the stream from `start` on.
    pub fn starting_at(&self, start: u64) -> Self {
        let later = start.saturating_sub(self.start);
        let started_at = self.started_at.map(|time| time.saturating_add_unsigned(later));
        Self { start: self.start + later, started_at, ..self.clone() }
    }

    pub(super) fn read(version: Version, reader: &mut Reader<'_>) -> Option<Self> {
        let mut header = Self {
            started_at: read_system_time(reader)?,
            start: reader.u64()?,
            ticks_per_second: reader.u64().filter(|&rate| rate > 0)?,
            pointer_size: reader.u32().filter(|size| matches!(size, 4 | 8))? as u8,
            ..Self::default()
        };
        header.start = header.nanoseconds(header.start);
        if version == Version::Four {
            (header.pid, header.cpu_count, header.sampling_interval) =
                (reader.u32(), reader.u32(), reader.u32());
            return Some(header);
        }
        for _ in 0..reader.u32()? {
            let (key, value) = (reader.utf8()?, reader.utf8()?.parse().ok());
            match key.as_str() {
                "ProcessId" => header.pid = value,
                "HardwareThreadCount" => header.cpu_count = value,
                "ExpectedCPUSamplingRate" => header.sampling_interval = value,
                _ => {}
            }
        }
        Some(header)
    }

    #[inline]
    pub(crate) fn nanoseconds(&self, ticks: u64) -> u64 {
        const SECOND: u64 = 1_000_000_000;
        if self.ticks_per_second == SECOND {
            return ticks;
        }
        let nanoseconds = u128::from(ticks) * u128::from(SECOND) / u128::from(self.ticks_per_second);
        nanoseconds.try_into().unwrap_or(u64::MAX)
    }
}
