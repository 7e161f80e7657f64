//! Progress bars, which show only on a terminal and leave nothing behind.

use std::io::{self, Read, Seek, SeekFrom};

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

/// A file whose position moves a bar. indicatif's own counts on from the furthest seek, which in a zip file is the end.
pub(crate) struct Followed<F> {
    pub(crate) file: F,
    pub(crate) bar: ProgressBar,
}

impl<F: Read> Read for Followed<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read(buffer).inspect(|&length| self.bar.inc(length as u64))
    }
}

impl<F: Seek> Seek for Followed<F> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.file.seek(to).inspect(|&position| self.bar.set_position(position))
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bar_follows_a_seek_back_from_the_end() {
        let mut file = Followed { file: io::Cursor::new([0; 100]), bar: ProgressBar::hidden() };
        file.seek(SeekFrom::End(0)).unwrap();
        file.rewind().unwrap();
        file.read_exact(&mut [0; 30]).unwrap();
        assert_eq!(file.bar.position(), 30);
    }
}
