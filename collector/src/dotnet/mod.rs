//! Learns from .NET runtimes where their methods lie, without ever holding one up.

mod inspect;
mod ipc;
pub(crate) mod relay;
mod runtimes;
mod selection;
mod socket;

pub(crate) use self::inspect::inspect;
pub(crate) use self::runtimes::Runtimes;
pub(crate) use self::selection::{Provider, Selection};
