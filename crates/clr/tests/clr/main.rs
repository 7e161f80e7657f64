//! The crate against streams that real runtimes write.

#![allow(clippy::unwrap_used, reason = "a test's helper fails by panicking")]

mod code;
mod fields;
mod import;
mod record;
mod recording;
mod rewrite;
mod stream_6;
mod version_6;
mod watch;
