//! Progress bars, which show only on a terminal and leave nothing behind.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use perfbridge_trace::terminal::printable;

/// A bar that counts bytes, towards `total` if that is known.
pub(crate) fn bytes(action: &str, total: Option<u64>) -> ProgressBar {
    let (bar, template) = match total {
        Some(total) => (ProgressBar::new(total), "{msg} {wide_bar} {bytes} of {total_bytes}, {eta} left"),
        None => (ProgressBar::no_length(), "{msg} {bytes}, {bytes_per_sec}"),
    };
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    bar.with_style(style).with_message(printable(action).into_owned()).with_finish(ProgressFinish::AndClear)
}
