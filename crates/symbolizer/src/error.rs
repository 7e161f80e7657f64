//! Why a file gives no names.

use std::io;

/// What is wrong with a file. The text reads well after the file's name and a colon.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// It could not be read.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// It is of another format.
    #[error("it is not {0}")]
    NotA(&'static str),
    /// This part of it makes no sense.
    #[error("its {0} is damaged or cut off")]
    Damaged(&'static str),
    /// This part of it is past a limit.
    #[error("its {0} is larger than any real one")]
    TooLarge(&'static str),
    /// Its identity is not the module's.
    #[error("it belongs to another build")]
    OtherBuild,
}

/// Names the part of a file that a failed step was reading.
pub(crate) trait OrDamaged<T> {
    fn or_damaged(self, part: &'static str) -> Result<T, Error>;
}

impl<T> OrDamaged<T> for Option<T> {
    fn or_damaged(self, part: &'static str) -> Result<T, Error> {
        self.ok_or(Error::Damaged(part))
    }
}

impl<T, E> OrDamaged<T> for Result<T, E> {
    fn or_damaged(self, part: &'static str) -> Result<T, Error> {
        self.ok().or_damaged(part)
    }
}
