//! The fine points of the pattern language.
//!
//! Each `rows` in `worked_examples.json` is what PerfView's own `FilterStackSource` and `CallTree` gave for the
//! case (microsoft/perfview, run under .NET 10 with a time metric), sorted by name. For a preset, PerfView was
//! given the patterns that it stands for. After the name come the exclusive, inclusive and folded cost; or the
//! first time, the last time and the histogram.

use perfbridge_analysis::{Column, Layout, Query, Report, ReportOptions, Row, Shape};
use serde::Deserialize;

use crate::traces::{options, trace};

#[derive(Deserialize)]
struct Examples {
    duration: u64,
    samples: Vec<String>,
    cases: Vec<Case>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Case {
    about: String,
    group: String,
    fold: String,
    include: String,
    exclude: String,
    fold_percent: f64,
    from: Option<f64>,
    to: Option<f64>,
    callers: Option<String>,
    callees: Option<String>,
    show: String,
    rows: Vec<String>,
}

#[test]
fn every_example_gives_perfviews_rows() {
    let all: Vec<Examples> = serde_json::from_str(include_str!("worked_examples.json")).unwrap();
    for examples in all {
        let mut trace = trace(&examples.samples);
        trace.captures.rows_mut()[0].duration = examples.duration * 1_000_000;
        for case in examples.cases {
            let report = Report::new(&trace, &case.options()).unwrap();
            let rows: Vec<_> = report.rows.iter().map(|row| case.line(row)).collect();
            assert_eq!(rows, case.rows, "{}", case.about);
        }
    }
}

impl Case {
    fn options(&self) -> ReportOptions {
        let group = self.group.clone();
        let (fold, include, exclude) = (self.fold.clone(), self.include.clone(), self.exclude.clone());
        let shape = Shape { group, fold, include, exclude };
        let query = Query {
            shape,
            fold_percent: self.fold_percent,
            from: self.from,
            to: self.to,
            ..Query::default()
        };
        let layout = match (&self.callers, &self.callees) {
            (Some(name), _) => Layout::Callers(name.clone()),
            (_, Some(name)) => Layout::Callees(name.clone()),
            _ if self.show == "tree" => Layout::Tree,
            _ => Layout::ByName,
        };
        ReportOptions { sort: Some(Column::Name), ..options(&query, layout) }
    }

    fn line(&self, row: &Row) -> String {
        let Row { name, exclusive, inclusive, folded, .. } = row;
        match row.depth {
            Some(depth) => format!("{:depth$}{name} | {exclusive} {inclusive}", ""),
            None if self.show == "times" => {
                format!(
                    "{name} | {} {} {}",
                    row.first.unwrap(),
                    row.last.unwrap(),
                    row.when.as_ref().unwrap()
                )
            }
            None => format!("{name} | {exclusive} {inclusive} {folded}"),
        }
    }
}
