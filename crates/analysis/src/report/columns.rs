//! Which columns a report has.

use super::{Layout, Report};
use crate::table::{Cell, Heading, Table, decimals_for};
use crate::{Comparison, Overweight, Row};

/// A table that is filled a column at a time.
struct Columns<'a> {
    rows: &'a [Row],
    headings: Vec<Heading>,
    cells: Vec<Vec<Cell>>,
}

impl<'a> Columns<'a> {
    fn new(rows: &'a [Row]) -> Self {
        Self { rows, headings: Vec::new(), cells: vec![Vec::new(); rows.len()] }
    }

    fn add<C: Into<Cell>>(&mut self, heading: Heading, mut cell: impl FnMut(&Row) -> C) {
        self.headings.push(heading);
        self.rows.iter().zip(&mut self.cells).for_each(|(row, cells)| cells.push(cell(row).into()));
    }

    fn add_compared(&mut self, heading: Heading, cell: impl Fn(Comparison) -> Cell) {
        self.add(heading, |row| row.comparison.map(&cell));
    }

    fn add_overweight(&mut self, title: &str, decimals: usize, value: fn(Overweight) -> f64) {
        let cell = |row: &Row| Some(Cell::Number(value(row.comparison?.overweight?), decimals));
        self.add(Heading::number(title), cell);
    }

    fn finish(self) -> Table {
        let mut table = Table::new(self.headings);
        self.cells.into_iter().for_each(|cells| table.push(cells));
        table
    }
}

pub(super) fn for_text(report: &Report) -> Table {
    let rows = &report.rows;
    let unit = report.unit;
    let is_tree = rows.iter().any(|row| row.depth.is_some());
    let compares = report.baseline.is_some();
    let is_whole = rows.iter().all(|row| row.inclusive.fract() == 0.0 && row.exclusive.fract() == 0.0);
    let decimals = if is_whole { 0 } else { decimals_for(report.summary.total.trunc() + 0.5) };
    let cost = if compares { Cell::Signed } else { Cell::Number };
    let mark = |within_error: bool| Cell::from(if within_error { "~" } else { "" });

    let mut columns = Columns::new(rows);
    let exclusive = |columns: &mut Columns<'_>| {
        let heading = |title: String| Heading::number(title);
        let heading = |title| if is_tree { heading(title).optional(4) } else { heading(title) };
        columns.add(heading("Exc %".into()), |row| cost(row.exclusive_percent, 1));
        columns.add(heading(format!("Exc {unit}")), |row| cost(row.exclusive, decimals));
    };
    let inclusive = |columns: &mut Columns<'_>| {
        columns.add(Heading::number("Inc %"), |row| cost(row.inclusive_percent, 1));
        columns.add(Heading::number(format!("Inc {unit}")).optional(5), |row| cost(row.inclusive, decimals));
    };
    if report.options.layout == Layout::Overweight {
        columns.add_overweight("Interest", 0, |weight| weight.interest.into());
        columns.add_overweight("Overweight %", 0, |weight| weight.overweight);
        columns.add_overweight("Responsibility %", 1, |weight| weight.responsibility);
        columns.add(Heading::number(format!("Inc {unit}")), |row| cost(row.inclusive, decimals));
    } else if is_tree {
        inclusive(&mut columns);
    } else {
        exclusive(&mut columns);
    }
    let leads_inclusive = is_tree || report.options.layout == Layout::Overweight;
    if compares {
        let sides = |sides: Comparison| match leads_inclusive {
            true => (sides.inclusive_within_error, sides.baseline_inclusive, sides.input_inclusive),
            false => (sides.exclusive_within_error, sides.baseline_exclusive, sides.input_exclusive),
        };
        columns.add_compared(Heading::text(""), |row| mark(sides(row).0));
        columns.add_compared(Heading::number("Baseline").optional(3), |row| {
            Cell::Number(sides(row).1, decimals)
        });
        columns
            .add_compared(Heading::number("Input").optional(3), |row| Cell::Number(sides(row).2, decimals));
    }
    if is_tree {
        exclusive(&mut columns);
    } else if !leads_inclusive {
        inclusive(&mut columns);
    }
    if !leads_inclusive || is_tree {
        if rows.iter().any(|row| row.folded != 0.0) || !(is_tree || compares) {
            columns.add(Heading::number("Folded").optional(2), |row| cost(row.folded, decimals));
        }
        if !(is_tree || compares) && rows.iter().any(|row| row.when.is_some()) {
            let time = |time: Option<f64>| time.map(|time| Cell::Number(time, 1));
            columns.add(Heading::number("First ms").optional(0), |row| time(row.first));
            columns.add(Heading::number("Last ms").optional(0), |row| time(row.last));
            columns.add(Heading::text("When").optional(1), |row| row.when.map(|when| when.to_string()));
        }
    }
    let title = match report.options.layout {
        Layout::Callers(_) | Layout::Inverted => "Name, then its callers",
        _ => "Name",
    };
    let mut lines = tree_lines(rows).into_iter();
    columns.add(Heading::flexible(title), |row| {
        Cell::Nested(lines.next().unwrap_or_default(), row.name.clone())
    });
    columns.finish()
}

/// The same fields as JSON has.
pub(super) fn for_csv(report: &Report) -> Table {
    let number = |value: f64| Cell::Number(value, 0);
    let mut columns = Columns::new(&report.rows);
    columns.add(Heading::text("name"), |row| row.name.clone());
    if report.rows.iter().any(|row| row.depth.is_some()) {
        columns.add(Heading::number("depth"), |row| row.depth.map(|depth| depth as u64));
    }
    columns.add(Heading::number("exclusive"), |row| number(row.exclusive));
    columns.add(Heading::number("inclusive"), |row| number(row.inclusive));
    columns.add(Heading::number("exclusive_percent"), |row| number(row.exclusive_percent));
    columns.add(Heading::number("inclusive_percent"), |row| number(row.inclusive_percent));
    columns.add(Heading::number("folded"), |row| number(row.folded));
    columns.add(Heading::number("first"), |row| row.first.map(number));
    columns.add(Heading::number("last"), |row| row.last.map(number));
    columns.add(Heading::text("when"), |row| row.when.map(|when| when.to_string()));
    if report.baseline.is_some() {
        let flag = |flag: bool| Cell::from(flag.to_string());
        columns.add_compared(Heading::number("baseline_exclusive"), |row| number(row.baseline_exclusive));
        columns.add_compared(Heading::number("baseline_inclusive"), |row| number(row.baseline_inclusive));
        columns.add_compared(Heading::number("input_exclusive"), |row| number(row.input_exclusive));
        columns.add_compared(Heading::number("input_inclusive"), |row| number(row.input_inclusive));
        columns.add_compared(Heading::text("exclusive_within_error"), |row| flag(row.exclusive_within_error));
        columns.add_compared(Heading::text("inclusive_within_error"), |row| flag(row.inclusive_within_error));
        columns.add_overweight("overweight", 0, |weight| weight.overweight);
        columns.add_overweight("responsibility", 0, |weight| weight.responsibility);
        columns.add_overweight("interest", 0, |weight| weight.interest.into());
    }
    columns.finish()
}

/// What goes before each name. An only child stands right below its parent, so that deep stacks stay narrow.
fn tree_lines(rows: &[Row]) -> Vec<String> {
    let depth = |row: &Row| row.depth.unwrap_or(0);
    let mut has_later_sibling = vec![false; rows.len()];
    let mut seen = Vec::new();
    for (index, row) in rows.iter().enumerate().rev() {
        seen.resize(depth(row) + 1, false);
        has_later_sibling[index] = std::mem::replace(&mut seen[depth(row)], true);
    }

    let mut margins: Vec<String> = Vec::new();
    let line = |(index, row): (usize, &Row)| {
        let is_first = margins.len() <= depth(row);
        margins.truncate(depth(row));
        let (own, below) = match (has_later_sibling[index], is_first) {
            _ if depth(row) == 0 => ("", ""),
            (false, true) => ("", ""),
            (true, _) => ("├ ", "│ "),
            (false, false) => ("└ ", "  "),
        };
        let margin = margins.last().cloned().unwrap_or_default();
        margins.push(margin.clone() + below);
        margin + own
    };
    rows.iter().enumerate().map(line).collect()
}
