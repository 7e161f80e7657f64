//! The .trace.zip archive: perfbridge's own trace beside PerfView's text.
