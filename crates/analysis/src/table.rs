//! Tables for terminals and spreadsheets. Text from a capture stays text in both.

use std::borrow::Cow;
use std::io::{self, Write};

use perfbridge_trace::terminal::printable;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

const GAP: &str = "  ";
/// Optional columns are dropped to leave a flexible one this much.
const COMFORTABLE_WIDTH: usize = 60;
/// A flexible column never gets less, even if lines then wrap.
const LEAST_WIDTH: usize = 16;

/// A column's title and behaviour.
#[derive(Clone, Debug)]
pub struct Heading {
    title: String,
    is_number: bool,
    is_flexible: bool,
    importance: Option<u8>,
}

impl Heading {
    /// A column aligned left.
    pub fn text(title: impl Into<String>) -> Self {
        Self { title: title.into(), is_number: false, is_flexible: false, importance: None }
    }

    /// A column aligned right.
    pub fn number(title: impl Into<String>) -> Self {
        Self { is_number: true, ..Self::text(title) }
    }

    /// A column of text that is shortened in the middle to fit the terminal.
    pub fn flexible(title: impl Into<String>) -> Self {
        Self { is_flexible: true, ..Self::text(title) }
    }

    /// Lets a narrow terminal drop the column. The least important goes first.
    pub fn optional(self, importance: u8) -> Self {
        Self { importance: Some(importance), ..self }
    }
}

/// One value.
#[derive(Clone, Debug, PartialEq)]
pub enum Cell {
    /// Text.
    Text(String),
    /// Text after the lines of a tree, which are never shortened and stay out of CSV.
    Nested(String, String),
    /// A number, and the decimals that a terminal shows of it. CSV has them all.
    Number(f64, usize),
    /// Likewise, with a `+` before a positive one.
    Signed(f64, usize),
}

impl From<String> for Cell {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<u64> for Cell {
    fn from(count: u64) -> Self {
        Self::Number(count as f64, 0)
    }
}

impl<T: Into<Cell>> From<Option<T>> for Cell {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Text(String::new()), Into::into)
    }
}

impl Cell {
    fn shown(&self, width: usize) -> String {
        match self {
            Self::Text(text) => shorten(&printable(text), width).into(),
            Self::Nested(lines, text) => {
                // In a deep tree the outermost lines give way, so that some of the name remains.
                let excess = lines.width().saturating_sub(width.saturating_sub(LEAST_WIDTH).max(width / 2));
                let lines: String = lines.chars().skip(excess).collect();
                format!("{lines}{}", shorten(&printable(text), width.saturating_sub(lines.width())))
            }
            Self::Signed(value, decimals) if *value > 0.0 => format!("+{}", number(*value, *decimals)),
            Self::Number(value, decimals) | Self::Signed(value, decimals) => number(*value, *decimals),
        }
    }
}

/// Rows under headings.
#[derive(Clone, Debug)]
pub struct Table {
    headings: Vec<Heading>,
    rows: Vec<Vec<Cell>>,
}

impl Table {
    /// A table without rows.
    pub fn new(headings: impl IntoIterator<Item = Heading>) -> Self {
        Self { headings: headings.into_iter().collect(), rows: Vec::new() }
    }

    /// Adds a row, which is padded or cut to the number of headings.
    pub fn push(&mut self, cells: impl IntoIterator<Item = Cell>) {
        let padded = cells.into_iter().chain(std::iter::repeat_with(|| "".into()));
        self.rows.push(padded.take(self.headings.len()).collect());
    }

    /// Writes aligned columns that fit `width`, or everything in full if there is none.
    pub fn write_text(&self, out: &mut dyn Write, width: Option<usize>) -> io::Result<()> {
        let columns = self.fit(width);
        let titles: Vec<Cell> = self.headings.iter().map(|heading| heading.title.as_str().into()).collect();
        for row in std::iter::once(&titles).chain(&self.rows) {
            let mut line = String::new();
            for (position, &(column, width)) in columns.iter().enumerate() {
                let text = row[column].shown(width);
                let is_number = self.headings[column].is_number;
                let is_padded = is_number || position + 1 < columns.len();
                let padding =
                    if is_padded { " ".repeat(width.saturating_sub(text.width())) } else { String::new() };
                line.extend(if is_number { [&padding, &text, GAP] } else { [&text, &padding, GAP] });
            }
            writeln!(out, "{}", line.trim_end())?;
        }
        Ok(())
    }

    /// Writes CSV in which no text can pass for a formula.
    pub fn write_csv(&self, out: &mut dyn Write) -> io::Result<()> {
        let field = |cell: &Cell| match cell {
            Cell::Text(text) | Cell::Nested(_, text) => inert(text),
            Cell::Number(value, _) | Cell::Signed(value, _) => value.to_string(),
        };
        // The crate's own conversion hides the kind of an error, and so a closed pipe.
        let plain = |error: csv::Error| match error.into_kind() {
            csv::ErrorKind::Io(error) => error,
            other => io::Error::other(format!("{other:?}")),
        };
        let mut writer = csv::Writer::from_writer(out);
        writer.write_record(self.headings.iter().map(|heading| inert(&heading.title))).map_err(plain)?;
        self.rows.iter().try_for_each(|row| writer.write_record(row.iter().map(field))).map_err(plain)?;
        writer.flush()
    }

    /// The columns to show, each with its width.
    fn fit(&self, limit: Option<usize>) -> Vec<(usize, usize)> {
        let natural = |column: usize| {
            let cells = self.rows.iter().map(|row| row[column].shown(usize::MAX).width());
            cells.fold(self.headings[column].title.width(), usize::max)
        };
        let mut columns: Vec<_> = (0..self.headings.len()).map(|column| (column, natural(column))).collect();
        let Some(limit) = limit else {
            // Room to spare in the last column keeps the lines of a tree whole.
            if let Some((_, width)) = columns.last_mut().filter(|last| !self.headings[last.0].is_number) {
                *width = usize::MAX;
            }
            return columns;
        };

        let capped = |(column, width): (usize, usize), cap: usize| {
            if self.headings[column].is_flexible { width.min(cap) } else { width }
        };
        let fits = |columns: &[(usize, usize)], cap| {
            columns.iter().map(|&column| capped(column, cap) + GAP.len()).sum::<usize>() <= limit + GAP.len()
        };
        while !fits(&columns, COMFORTABLE_WIDTH.min(limit * 5 / 8)) {
            let importance = |&(column, _): &(usize, usize)| self.headings[column].importance;
            let Some(least) = columns.iter().filter_map(importance).min() else { break };
            columns.retain(|column| importance(column) != Some(least));
        }
        let cap = (LEAST_WIDTH..=limit).rev().find(|&cap| fits(&columns, cap)).unwrap_or(LEAST_WIDTH);
        columns.iter().map(|&column| (column.0, capped(column, cap))).collect()
    }
}

/// `text` in at most `width` columns, with `…` for its middle if it is longer.
///
/// A method's name matters more than its parameters, so those are shortened first.
pub fn shorten(text: &str, width: usize) -> Cow<'_, str> {
    if text.width() <= width {
        return text.into();
    }
    let signature = text.find('(').filter(|_| text.ends_with(')') && !text.ends_with("()"));
    Cow::Owned(match signature.map(|open| text.split_at(open)) {
        Some((method, parameters)) if method.width() + 3 <= width => {
            method.to_owned() + &cut_middle(parameters, width - method.width())
        }
        Some((method, _)) if width >= LEAST_WIDTH && !method.ends_with(' ') => {
            cut_middle(method, width - 3) + "(…)"
        }
        _ => cut_middle(text, width),
    })
}

fn cut_middle(text: &str, width: usize) -> String {
    fn fitting(chars: impl Iterator<Item = char>, mut room: usize) -> usize {
        let fits = |c: &char| room.checked_sub(c.width().unwrap_or(0)).map(|left| room = left).is_some();
        chars.take_while(fits).map(char::len_utf8).sum()
    }
    let room = width.saturating_sub(1);
    let (head, rest) = text.split_at(fitting(text.chars(), room / 2));
    let tail = &rest[rest.len() - fitting(rest.chars().rev(), room.saturating_sub(head.width()))..];
    format!("{head}…{tail}")
}

/// `value` with its thousands set apart, as `12,345.6`.
pub fn number(value: f64, decimals: usize) -> String {
    let mut text = format!("{:.decimals$}", value.abs());
    let whole = text.find('.').unwrap_or(text.len());
    for at in (1..whole).rev().skip(2).step_by(3) {
        text.insert(at, ',');
    }
    if value < 0.0 { format!("-{text}") } else { text }
}

/// How many decimals show three or four digits of `value`.
pub fn decimals_for(value: f64) -> usize {
    match value.abs() {
        size if size >= 1000.0 || size.fract() == 0.0 => 0,
        size if size >= 10.0 => 1,
        _ => 3,
    }
}

/// A spreadsheet takes a leading apostrophe to mean that the cell is text.
fn inert(text: &str) -> String {
    let text = printable(text);
    let is_number = text.parse::<f64>().is_ok_and(f64::is_finite);
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']) && !is_number;
    if is_formula { format!("'{text}") } else { text.into() }
}
