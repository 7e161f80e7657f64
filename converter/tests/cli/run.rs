//! Runs the binary.

use std::ffi::OsStr;
use std::process::Command;

/// `converter!["report", path, "--json"]` runs it with arguments of mixed types, and gives a [`Finished`].
macro_rules! converter {
    ($($argument:expr),* $(,)?) => {
        $crate::run::finish(&mut $crate::run::command(&[$(::std::ffi::OsStr::new(&$argument)),*]))
    };
}
pub(crate) use converter;

/// The command, with none of the variables that would send it looking for symbols or source.
pub(crate) fn command(arguments: &[&OsStr]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_converter"));
    command.args(arguments);
    for name in ["_NT_SYMBOL_PATH", "_NT_SOURCE_PATH", "DEBUGINFOD_URLS"] {
        command.env_remove(name);
    }
    command
}

/// Runs `command` to its end.
pub(crate) fn finish(command: &mut Command) -> Finished {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Finished { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

/// What a run left.
#[derive(Debug)]
pub(crate) struct Finished {
    pub(crate) status: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Finished {
    /// Asserts that it succeeded.
    #[track_caller]
    pub(crate) fn success(self) -> Self {
        assert_eq!(self.status, Some(0), "{}", self.stderr);
        self
    }

    /// Asserts that it ended with `status`, and gives its message.
    #[track_caller]
    pub(crate) fn failure(self, status: i32) -> String {
        assert_eq!(self.status, Some(status), "{}", self.stderr);
        self.stderr
    }

    /// Asserts that it succeeded, and parses its output.
    #[track_caller]
    pub(crate) fn json(self) -> serde_json::Value {
        serde_json::from_str(&self.success().stdout).unwrap()
    }
}
