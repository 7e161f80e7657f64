//! Each module tests one promise to users, on real processes.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod weights;
