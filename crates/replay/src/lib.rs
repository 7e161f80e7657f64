//! Turns perf_event records, live or from a file, into stacks of frames.
