//! Lines and tables, with blank lines between them.

use std::io::{self, Write};

use perfbridge_analysis::table::{Cell, Table, number, shorten};
use perfbridge_trace::terminal::printable;

use crate::console;

pub(super) struct Page<'a> {
    out: &'a mut dyn Write,
    width: Option<usize>,
    is_blank: bool,
}

impl<'a> Page<'a> {
    pub(super) fn new(out: &'a mut dyn Write) -> Self {
        Self { out, width: console::width(), is_blank: true }
    }

    pub(super) fn title(&mut self, text: &str) -> io::Result<()> {
        let gap = if std::mem::take(&mut self.is_blank) { "" } else { "\n\n" };
        writeln!(self.out, "{gap}{}", shorten(printable(text).trim_end(), self.width.unwrap_or(usize::MAX)))
    }

    pub(super) fn line(&mut self, text: impl std::fmt::Display) -> io::Result<()> {
        writeln!(self.out, "{text}")
    }

    pub(super) fn table(&mut self, table: &Table) -> io::Result<()> {
        writeln!(self.out)?;
        table.write_text(self.out, self.width)
    }

    /// Says so if a list has only its `shown` rows that are most `superlative`.
    pub(super) fn rest(&mut self, shown: usize, all: usize, superlative: &str) -> io::Result<()> {
        if shown < all {
            self.line(format_args!(
                "These are the {shown} {superlative} of {}; --top 0 shows all.",
                count(all)
            ))?;
        }
        Ok(())
    }
}

pub(super) fn count(count: usize) -> String {
    number(count as f64, 0)
}

/// `1 method` or `1,200 methods`.
pub(super) fn counted(amount: usize, noun: &str) -> String {
    format!("{} {noun}{}", count(amount), if amount == 1 { "" } else { "s" })
}

pub(super) fn whole(count: usize) -> Cell {
    (count as u64).into()
}

pub(super) fn time(milliseconds: f64) -> Cell {
    Cell::Number(milliseconds, 3)
}

/// Millions of bytes, as in PerfView.
pub(super) fn megabytes(bytes: Option<u64>) -> Cell {
    bytes.map(|bytes| Cell::Number(bytes as f64 / 1e6, 2)).into()
}
