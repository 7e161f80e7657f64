//! Reads Windows ETL captures on any system.
//!
//! A [`Capture`] is one log or several, loose or zipped. Its buffers are merged into one stream of records in
//! time order, with only a buffer for each CPU in memory. [`Capture::read`] turns that stream into a trace, and
//! [`Capture::events`] lists it. The runtime's events go through the decoder that EventPipe uses.

mod capture;
mod error;
mod import;
mod kernel;
mod log;
mod pdbs;
mod schema;

pub use capture::Capture;
pub use error::Error;
pub use log::is_etl;
