//! Hears from .NET runtimes where their methods lie and what happens in them, without ever holding one up.

mod buffer;
mod census;
mod inspect;
mod ipc;
pub(crate) mod relay;
mod runtime;
mod runtimes;
mod selection;
mod socket;

pub(crate) use self::buffer::buffer_megabytes;
pub(crate) use self::census::Census;
pub(crate) use self::inspect::inspect;
pub(crate) use self::runtimes::Runtimes;
pub(crate) use self::selection::{Provider, Selection};
