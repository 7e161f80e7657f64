//! Reads Windows ETL captures on any system.
