//! The .NET runtime's events, from EventPipe or ETW.
//!
//! A source, such as [`nettrace::Parser`], yields [`Event`]s. [`Event::clr`] decodes those of the runtime, and
//! [`ManagedCode`] gathers them to say which method lay at an address at a time.

pub mod bytes;
mod calendar;
mod code;
mod event;
pub mod nettrace;
mod runtime;

pub use code::ManagedCode;
pub use event::{Event, EventType, Field, FieldType, Provider};
pub use runtime::{Assembly, ClrEvent, IlMap, Method, MethodName};
