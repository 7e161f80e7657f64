//! One event, whichever kind of file it came from.

use std::fmt;

use perfbridge_trace::Guid;
use perfbridge_trace::terminal::printable;

use crate::{ClrEvent, Fields, manifest};

/// An event, borrowed from its source. Its `Display` is its name and its fields, on one line that is safe to print.
#[derive(Clone, Copy, Debug)]
pub struct Event<'a> {
    /// Nanoseconds on the source's own clock, which on Linux is `CLOCK_MONOTONIC`.
    pub time: u64,
    /// The id of its process, as that process sees it.
    pub process: Option<u32>,
    /// The id of the thread that it is about, as its process sees it.
    pub thread: u64,
    /// What pairs a start event with its stop. All zeros if there is none.
    pub activity: Guid,
    /// What kind of event it is.
    pub metadata: &'a EventType,
    /// Its fields, packed.
    pub payload: &'a [u8],
    /// The size of a pointer in the payload: 4 or 8.
    pub pointer_size: u8,
    /// Return addresses, leaf first, as the runtime gave them.
    pub stack: &'a [u64],
}

impl<'a> Event<'a> {
    /// What it means, if it is one of the runtime's events that profiles are made of.
    #[inline]
    pub fn clr(&self) -> Option<ClrEvent<'a>> {
        ClrEvent::decode(self)
    }

    /// Its fields. Bytes whose layout is unknown come last, in hex, as the field `data`.
    pub fn fields(&self) -> Fields<'a> {
        Fields::decode(self)
    }
}

impl fmt::Display for Event<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(format!("{} {}", self.metadata, self.fields()).trim_end()))
    }
}

/// What all events of one kind share. Its `Display` is `Provider/Name`.
#[derive(Clone, Debug, PartialEq)]
pub struct EventType {
    /// Who writes it.
    pub provider: Provider,
    /// Its number within its provider.
    pub id: u32,
    /// The version of its layout. Later versions add fields at the end.
    pub version: u32,
    /// Its name; empty if that is unknown.
    pub name: String,
    /// The layout of its payload; empty if that is unknown.
    pub fields: Vec<Field>,
}

impl EventType {
    /// An event that does not describe itself. The runtime's common events get their names and layouts.
    pub fn numbered(provider: Provider, id: u32, version: u32) -> Self {
        let (name, fields) = manifest::describe(&provider, id).unwrap_or_default();
        Self { provider, id, version, name, fields }
    }
}

impl fmt::Display for EventType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name.as_str() {
            "" => write!(f, "{}/EventID({})", self.provider.name(), self.id),
            name => write!(f, "{}/{name}", self.provider.name()),
        }
    }
}

/// Who writes an event. Providers use the same numbers for different events.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Provider {
    /// The runtime, as things happen.
    Runtime,
    /// The runtime, listing what it has loaded.
    Rundown,
    /// The runtime's sampler of managed threads.
    SampleProfiler,
    /// EventPipe itself, describing the process.
    EventPipe,
    /// A machine-wide recorder, describing processes, mappings and symbols.
    UniversalSystem,
    /// The same, with its samples.
    UniversalEvents,
    /// An `EventSource`, or any other.
    Other(String),
}

impl Provider {
    /// The provider of this name.
    pub fn named(name: &str) -> Self {
        [
            Self::Runtime,
            Self::Rundown,
            Self::SampleProfiler,
            Self::EventPipe,
            Self::UniversalSystem,
            Self::UniversalEvents,
        ]
        .into_iter()
        .find(|provider| provider.name() == name)
        .unwrap_or_else(|| Self::Other(name.to_owned()))
    }

    /// The name by which a session asks for it.
    pub const fn name(&self) -> &str {
        match self {
            Self::Runtime => "Microsoft-Windows-DotNETRuntime",
            Self::Rundown => "Microsoft-Windows-DotNETRuntimeRundown",
            Self::SampleProfiler => "Microsoft-DotNETCore-SampleProfiler",
            Self::EventPipe => "Microsoft-DotNETCore-EventPipe",
            Self::UniversalSystem => "Universal.System",
            Self::UniversalEvents => "Universal.Events",
            Self::Other(name) => name.as_str(),
        }
    }
}

/// One field of a payload.
#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    /// Its name, which is empty for a structure that only wraps the real fields.
    pub name: String,
    /// How it is stored.
    pub kind: FieldType,
}

/// How a field is stored. Numbers in brackets are sizes in bytes.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum FieldType {
    /// Zero for false.
    Bool(u8),
    /// A signed integer.
    Signed(u8),
    /// An unsigned integer.
    Unsigned(u8),
    /// An unsigned integer that reads best in hex.
    Hex(u8),
    /// A `u32` that picks one of these names.
    Choice(&'static [&'static str]),
    /// An IEEE 754 number.
    Float(u8),
    /// One unit of UTF-8 or UTF-16.
    Char(u8),
    /// An address, of the event's pointer size.
    Pointer,
    /// A signed LEB128 number, zigzag-encoded.
    VarSigned,
    /// An unsigned LEB128 number.
    VarUnsigned,
    /// A GUID.
    Guid,
    /// Windows' `TOKEN_USER`, shown as `S-1-5-18`.
    User,
    /// Hundreds of nanoseconds since 1601.
    FileTime,
    /// Year, month, weekday, day, hour, minute, second and millisecond, as `u16`s.
    SystemTime,
    /// UTF-16 up to a NUL.
    Utf16,
    /// 8-bit text up to a NUL.
    CString,
    /// UTF-16 after its size in bytes, a `u16`.
    SizedUtf16,
    /// Fields, one after another.
    Struct(Vec<Field>),
    /// Elements after their count, a `u16`.
    Array(Box<FieldType>),
    /// Elements, as many as the field before says.
    CountedArray(Box<FieldType>),
    /// Elements up to the end of the payload.
    RestArray(Box<FieldType>),
    /// So many elements.
    FixedArray(u16, Box<FieldType>),
    /// Elements elsewhere in the payload: a `u16` offset from the end of this field, and a `u16` size.
    RelativeArray(Box<FieldType>),
    /// Likewise, with the offset from the start of the payload.
    AbsoluteArray(Box<FieldType>),
}

impl FieldType {
    /// How deeply types may nest.
    pub const MAX_DEPTH: usize = 32;
}
