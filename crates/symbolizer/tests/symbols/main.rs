//! The symbolizer against real binaries, real runtimes and other tools' answers.

#![allow(clippy::unwrap_used, reason = "a test helper fails by panicking")]

mod arm64;
mod crossgen_maps;
mod damage;
mod elf;
mod jit;
mod kernel;
mod ready_to_run;
mod runtime;
mod support;
mod windows;
