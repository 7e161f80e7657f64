//! Each module tests one promise to users, on real processes.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod background;
mod bad_input;
mod churn;
mod comparing;
mod containers;
mod counting;
mod flight_recorder;
mod hardship;
mod harmless;
mod installing;
mod managed_names;
mod manual;
mod native_names;
mod other_runtimes;
mod runtime_events;
mod runtime_sampler;
mod source;
mod targets;
mod thread_time;
mod weights;
mod whole_stacks;
