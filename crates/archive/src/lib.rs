//! The `.trace.zip` archive: a whole [`Trace`](perfbridge_trace::Trace), beside the text that PerfView opens.
//!
//! `docs/archive-format.md` describes every entry.

mod batch;
mod error;
mod layout;
pub mod limits;
mod perfview;
mod read;
mod unzip;
mod write;
mod zip;

pub use batch::SampleWriter;
pub use error::Error;
pub use layout::{VERSION, plain_file_name};
pub use read::{is_archive, is_rewritable, read, read_unzipped};
pub use unzip::Unzip;
pub use write::{Streamed, write, write_streamed};

pub use self::zip::Zip;
