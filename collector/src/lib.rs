//! Samples .NET and native processes on Linux into a .trace.zip.
