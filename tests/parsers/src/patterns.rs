//! Shapes a small profile with any patterns.

use std::sync::LazyLock;

use perfbridge_analysis::{Layout, Query, Report, ReportOptions, Shape};
use perfbridge_trace::Trace;

static TRACE: LazyLock<Trace> = LazyLock::new(|| {
    let folded = "libc.so.6!start;Shop!Shop.Program.Main();Shop!Shop.Größe(int32);Shop!Shop.Größe(int32) 3\n\
                  libc.so.6!start;Shop!Shop.Program.Main();System.Linq!System.Linq.Sum();libc.so.6!? 2\n\
                  BROKEN;libcoreclr.so!gc 1\n";
    perfbridge_formats::read_stream("x", folded.as_bytes()).unwrap()
});

/// Lines give the patterns to group, fold, include and exclude, and the name whose callers are shown.
pub(crate) fn query(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    let mut lines = text.lines().map(str::to_owned);
    let [group, fold, include, exclude] = [(); 4].map(|()| lines.next().unwrap_or_default());
    let options = ReportOptions {
        query: Query { shape: Shape { group, fold, include, exclude }, ..Query::default() },
        layout: lines.next().map_or(Layout::Tree, Layout::Callers),
        ..ReportOptions::default()
    };
    Report::new(&TRACE, &options).map(|report| report.write(&mut std::io::sink()).unwrap()).is_ok()
}
