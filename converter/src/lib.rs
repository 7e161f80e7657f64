//! Converts, reports on and views profiles from Linux and Windows.
