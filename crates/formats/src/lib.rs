//! Readers and writers of other tools' profile formats.
