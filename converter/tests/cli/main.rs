//! The converter, run as its users run it.

#![allow(clippy::unwrap_used, reason = "a test helper fails by panicking")]

mod run;
mod usage;
