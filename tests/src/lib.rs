//! End-to-end tests of the collector and the converter on real processes.
