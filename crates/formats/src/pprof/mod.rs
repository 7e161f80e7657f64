//! pprof's gzipped protocol buffer.

mod message;
mod read;
mod write;

pub(crate) use self::read::{is_pprof, read};
pub(crate) use self::write::write;
