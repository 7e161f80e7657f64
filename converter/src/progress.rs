//! Progress bars, which show only on a terminal and leave nothing behind.

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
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

/// For work of unknown length.
pub(crate) fn spinner(action: &'static str) -> ProgressBar {
    let spinner = ProgressBar::new_spinner().with_message(action).with_finish(ProgressFinish::AndClear);
    spinner.enable_steady_tick(std::time::Duration::from_millis(200));
    spinner
}

/// A bar for each download that is running.
#[derive(Default)]
pub(crate) struct Downloads(MultiProgress);

impl perfbridge_sources::Progress for Downloads {
    fn start(&self, name: &str, size: Option<u64>) -> Box<dyn FnMut(u64)> {
        let bar = self.0.add(bytes(&format!("Downloading {name}"), size));
        Box::new(move |length| bar.inc(length))
    }
}
