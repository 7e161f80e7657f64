//! The memory reader on real runtimes. Reading a child takes no privileges.

#![allow(clippy::unwrap_used, reason = "a test helper fails by panicking")]

mod damage;
mod prefetch;
mod rundown;
mod support;
