//! The system calls that nix does not wrap. All of the collector's `unsafe` is here.

#![allow(unsafe_code)]

mod perf_event;
mod process;
mod ring;

pub(crate) use perf_event::{Attributes, Observed, PerfEvent};
pub(crate) use process::{Limits, before_exec, fork, keep_freed_memory, raise_thread_priority};
pub(crate) use ring::{RecordBytes, Ring};
