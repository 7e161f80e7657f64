//! What holds for any capture and any patterns.

use perfbridge_analysis::{Layout, MethodLines, Query, Report, ReportOptions, Row, Shape, comparison_key};
use perfbridge_trace::{NamingOptions, Trace};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::traces::{diff, options, report, trace};

const NAMES: &[&str] = &["a!A.f()", "a!A.g()", "b!B.f()", "b!B+<f>d__1.MoveNext()", "c!?", "BROKEN", "plain"];
const PATTERNS: &[&str] = &["a!", ".f(", "^b", "c!|g(", "G", "nothing"];
const GROUPS: &[&str] =
    &["a!->G", "b!=>G", ".f(->", "{%}!=>m $1", "G->H", "modules", "classes", "async", "just-my-code"];

fn traces() -> impl Strategy<Value = Trace> {
    let sample = (0..100, 1..9, prop::collection::vec(select(NAMES), 0..8));
    let line = sample
        .prop_map(|(time, weight, stack)| format!("{time} {weight} {}", stack.join(" > ")).trim().to_owned());
    prop::collection::vec(line, 1..20).prop_map(|lines| trace(&lines))
}

fn list(items: &'static [&'static str]) -> impl Strategy<Value = String> {
    prop::collection::vec(select(items), 0..3).prop_map(|items| items.join(";"))
}

/// Queries that group and fold, but drop nothing.
fn reshapings() -> impl Strategy<Value = Query> {
    (list(GROUPS), list(PATTERNS), select(&[0.0, 10.0, 60.0][..])).prop_map(|(group, fold, fold_percent)| {
        Query { shape: Shape { group, fold, ..Shape::default() }, fold_percent, ..Query::default() }
    })
}

fn children(rows: &[Row], parent: usize) -> impl Iterator<Item = &Row> {
    let depth = rows[parent].depth;
    let below = rows[parent + 1..].iter().take_while(move |row| row.depth > depth);
    below.filter(move |row| row.depth == depth.map(|depth| depth + 1))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn grouping_and_folding_keep_the_total(trace in traces(), query in reshapings()) {
        let view = &trace.views[0];
        let total = view.total() as f64 / 1e6;
        let by_name = report(&trace, &query, Layout::ByName);
        prop_assert_eq!(by_name.total, total);
        prop_assert_eq!(by_name.rows.iter().map(|row| row.exclusive).sum::<f64>(), total);
        prop_assert!(by_name.rows.iter().all(|row| row.inclusive <= total && row.folded <= row.exclusive));

        let shaped = query.apply(&trace, view, NamingOptions::default()).unwrap();
        prop_assert_eq!(shaped.stacks.samples.iter().map(|sample| sample.weight).sum::<i64>(), view.total());
    }

    #[test]
    fn a_node_costs_its_own_and_its_childrens(trace in traces(), query in reshapings()) {
        let by_name = report(&trace, &query, Layout::ByName).rows;
        let callees = by_name.iter().map(|row| (Layout::Callees(row.name.clone()), Some(row)));
        for (layout, named) in callees.chain([(Layout::Tree, None)]) {
            let rows = report(&trace, &query, layout).rows;
            for (index, row) in rows.iter().enumerate() {
                let below: f64 = children(&rows, index).map(|child| child.inclusive).sum();
                prop_assert_eq!(row.inclusive, row.exclusive + below);
            }
            if let Some(named) = named { prop_assert_eq!(named, &Row { depth: None, ..rows[0].clone() }); }
        }
    }

    #[test]
    fn the_inverted_tree_starts_with_each_names_exclusive_cost(trace in traces(), query in reshapings()) {
        let by_name = report(&trace, &query, Layout::ByName).rows;
        let inverted = report(&trace, &query, Layout::Inverted).rows;
        for name in by_name.iter().filter(|row| row.exclusive > 0.0 && row.name != "ROOT") {
            let leaf = children(&inverted, 0).find(|row| row.name == name.name).unwrap();
            prop_assert_eq!(leaf.inclusive, name.exclusive);
        }
    }

    #[test]
    fn the_top_of_a_table_is_the_heaviest_of_all_its_rows(trace in traces(), query in reshapings(), top in 1..12usize) {
        for layout in [Layout::ByName, Layout::Tree, Layout::Inverted] {
            let mut all: Vec<_> = report(&trace, &query, layout.clone()).rows.into_iter().enumerate().collect();
            if layout != Layout::ByName {
                all.sort_by(|(_, a), (_, b)| b.inclusive.total_cmp(&a.inclusive));
            }
            all.truncate(top);
            all.sort_by_key(|&(position, _)| position);
            let cut = Report::new(&trace, &ReportOptions { top: Some(top), ..options(&query, layout) }).unwrap();
            prop_assert_eq!(cut.rows, Vec::from_iter(all.into_iter().map(|(_, row)| row)));
        }
    }

    #[test]
    fn a_method_costs_as_much_by_line_as_by_name(trace in traces()) {
        for row in report(&trace, &Query::default(), Layout::ByName).rows.iter().filter(|row| row.name.ends_with(')')) {
            let cost = MethodLines::new(&trace, None, Default::default(), &Query::default(), &row.name).unwrap().cost;
            prop_assert_eq!([cost.exclusive as f64 / 1e6, cost.inclusive as f64 / 1e6], [row.exclusive, row.inclusive]);
        }
    }

    #[test]
    fn a_time_splits_the_total_in_two(trace in traces(), time in 0..110) {
        let total = |from, to| report(&trace, &Query { from, to, ..Query::default() }, Layout::ByName).total;
        let time = Some(f64::from(time) + 0.5);
        prop_assert_eq!(total(None, time) + total(time, None), total(None, None));
    }

    #[test]
    fn a_capture_less_itself_is_zero(trace in traces(), query in reshapings(), normalize: bool) {
        for layout in [Layout::ByName, Layout::Tree, Layout::Inverted] {
            let report = diff(&trace, &trace, &options(&Query { normalize, ..query.clone() }, layout));
            prop_assert_eq!(report.total, 0.0);
            for row in report.rows {
                prop_assert_eq!([row.exclusive, row.inclusive, row.folded], [0.0; 3]);
                prop_assert_eq!(row.when.unwrap().to_string(), "_".repeat(32));
            }
        }
    }

    #[test]
    fn any_pattern_is_applied_or_refused(pattern in r"[a!{}%*|^@$1()\[\]\\;é=>-]{0,12}") {
        let shape = Shape { group: pattern.clone(), fold: pattern, ..Shape::default() };
        let query = Query { shape, ..Query::default() };
        match Report::new(&trace(&["0 1 a!f() > é"]), &options(&query, Layout::ByName)) {
            Ok(report) => prop_assert_eq!(report.total, 1.0),
            Err(error) => prop_assert!(error.to_string().contains("is not valid")),
        }
    }

    #[test]
    fn any_name_can_be_grouped_and_compared(name in r"m![a.+<>\[\]():|_`$dbg計 ]{1,24}") {
        let trace = trace(&[format!("0 1 {name}")]);
        for preset in ["async", "classes"] {
            prop_assert_eq!(report(&trace, &crate::traces::grouped(preset), Layout::ByName).total, 1.0);
        }
        prop_assert!(comparison_key(&name).starts_with("m!"));
    }
}
