//! The crate against captures from Windows, and against logs laid out here for what those captures lack.

#![allow(clippy::unwrap_used, reason = "a test's helper fails by panicking")]

mod captures;
mod damage;
mod events;
mod files;
mod log;
mod names;
mod shown;
mod stacks;
mod thread_time;
