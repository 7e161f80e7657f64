//! Walks through JIT code at moments that a real runtime cannot be made to hit.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod late;
mod process;
mod unloaded;
