//! The line that shows a capture's progress on a terminal.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use perfbridge_analysis::table::number;

const CLEAR_LINE: &str = "\r\x1b[K";

pub(super) struct StatusLine {
    is_shown: bool,
}

impl StatusLine {
    /// A launched command shares the terminal, and then the line would get in its way.
    pub(super) fn new(has_terminal_to_itself: bool) -> Self {
        let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
        Self { is_shown: has_terminal_to_itself && io::stderr().is_terminal() && !is_dumb }
    }

    pub(super) fn show(&self, elapsed: Duration, samples: u64, lost: u64) {
        if self.is_shown && is_in_foreground() {
            let [samples, lost] = [samples, lost].map(|count| number(count as f64, 0));
            let _ = write!(
                io::stderr(),
                "{CLEAR_LINE}{:.1} s, {samples} samples, {lost} lost ",
                elapsed.as_secs_f64()
            );
        }
    }
}

impl Drop for StatusLine {
    fn drop(&mut self) {
        if self.is_shown {
            let _ = write!(io::stderr(), "{CLEAR_LINE}");
        }
    }
}

fn is_in_foreground() -> bool {
    nix::unistd::tcgetpgrp(io::stderr()).map_or(true, |group| group == nix::unistd::getpgrp())
}
