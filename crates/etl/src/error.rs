//! Why a capture gives no trace.

/// Why a capture gives no trace. A damaged buffer is no error: it is left out, with a note.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be read, or a temporary one written.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// Its zip file is damaged.
    #[error(transparent)]
    Zip(#[from] perfbridge_archive::Error),
    /// Its first record, which defines its clock, is unusable.
    #[error("the ETL header of {0} is damaged or cut off; copy the file again")]
    Header(String),
    /// Its buffers are compressed, but not with XPRESS.
    #[error(
        "its buffers are compressed with {0}, which is not read; on Windows, run `xperf -merge IN.etl OUT.etl`"
    )]
    Compression(&'static str),
    /// A zip file holds logs that do not belong together.
    #[error("it holds several captures, such as {0} and {1}; unpack it and name the ones to read")]
    Several(String, String),
}
