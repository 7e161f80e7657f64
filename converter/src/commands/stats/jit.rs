//! `converter stats jit`.

use std::collections::BTreeMap;
use std::io;

use perfbridge_analysis::table::{Cell, Heading, Table, number};
use perfbridge_clr::Topic;
use perfbridge_trace::{Marker, MarkerKind, Tier};
use serde::Serialize;

use super::page::{Page, counted, time, whole};
use super::{Findings, Statistics, milliseconds};

/// What stands for a tier or a module that the runtime did not report.
const UNKNOWN: &str = "unknown";

#[derive(Serialize)]
pub(super) struct Compilations {
    #[serde(flatten)]
    all: Totals,
    tiers: Vec<Group>,
    modules: Vec<Group>,
    /// The slowest first.
    methods: Vec<Row>,
    #[serde(skip)]
    module_count: usize,
}

/// Time and IL size are known only where a compilation's start was recorded.
#[derive(Clone, Copy, Default, Serialize)]
struct Totals {
    count: usize,
    jit_ms: Option<f64>,
    il_bytes: Option<u64>,
    code_bytes: u64,
}

#[derive(Serialize)]
struct Group {
    name: String,
    #[serde(flatten)]
    totals: Totals,
}

#[derive(Serialize)]
struct Row {
    name: String,
    tier: Option<&'static str>,
    time_ms: f64,
    jit_ms: Option<f64>,
    il_bytes: Option<u64>,
    code_bytes: u64,
}

impl Statistics for Compilations {
    const TOPIC: Topic = Topic::Jit;
    const SUBJECT: &str = "compilations";

    fn gather(findings: &Findings<'_>, top: usize) -> Option<Self> {
        let mut methods: Vec<_> = findings.markers.iter().filter_map(|marker| Row::of(marker)).collect();
        let all = groups(&methods, |_| "").pop()?.totals;
        let tiers = groups(&methods, |row| row.tier.unwrap_or(UNKNOWN));
        let mut modules = groups(&methods, Row::module);
        let module_count = modules.len();
        modules.truncate(top);
        methods.sort_by(|one, other| other.jit_ms.unwrap_or(0.0).total_cmp(&one.jit_ms.unwrap_or(0.0)));
        methods.truncate(top);
        Some(Self { all, tiers, modules, methods, module_count })
    }

    fn write(&self, page: &mut Page<'_>) -> io::Result<()> {
        let took = match self.all.jit_ms {
            Some(total) => format!(" took {} ms, all threads together", number(total, 3)),
            None => ", whose times were not recorded".to_owned(),
        };
        page.line(format_args!("{}{took}.", counted(self.all.count, "compilation")))?;
        page.table(&group_table("Tier", &self.tiers))?;
        page.table(&group_table("Module", &self.modules))?;
        page.rest(self.modules.len(), self.module_count, "costliest modules")?;

        let mut list = Table::new([
            Heading::number("JIT ms"),
            Heading::number("Time ms").optional(1),
            Heading::number("IL bytes").optional(0),
            Heading::number("Code bytes").optional(0),
            Heading::text("Tier").optional(2),
            Heading::flexible("Method"),
        ]);
        for row in &self.methods {
            let sizes = [row.il_bytes.into(), row.code_bytes.into()];
            let names = [row.tier.into(), row.name.as_str().into()];
            list.push([[row.jit_ms.map(time).into(), time(row.time_ms)], sizes, names].concat());
        }
        page.table(&list)?;
        page.rest(self.methods.len(), self.all.count, "slowest")
    }
}

impl Row {
    fn of(marker: &Marker) -> Option<Self> {
        let MarkerKind::Jit { method, tier, il_size, code_size } = &marker.kind else { return None };
        Some(Self {
            name: method.clone(),
            tier: tier.map(Tier::as_str),
            time_ms: milliseconds(marker.time),
            jit_ms: il_size.map(|_| milliseconds(marker.duration)),
            il_bytes: il_size.map(u64::from),
            code_bytes: u64::from(*code_size),
        })
    }

    /// A signature has a `!` of its own for each generic parameter.
    fn module(&self) -> &str {
        self.name
            .split_once('!')
            .map(|(module, _)| module)
            .filter(|module| !module.contains('('))
            .unwrap_or(UNKNOWN)
    }
}

/// The costliest first.
fn groups<'a>(rows: &'a [Row], key: impl Fn(&'a Row) -> &'a str) -> Vec<Group> {
    let mut groups = BTreeMap::<_, Totals>::new();
    for row in rows {
        let totals = groups.entry(key(row)).or_default();
        totals.count += 1;
        totals.jit_ms = totals.jit_ms.into_iter().chain(row.jit_ms).reduce(|sum, more| sum + more);
        totals.il_bytes = totals.il_bytes.into_iter().chain(row.il_bytes).reduce(u64::saturating_add);
        totals.code_bytes += row.code_bytes;
    }
    let mut groups: Vec<_> =
        groups.into_iter().map(|(name, totals)| Group { name: name.into(), totals }).collect();
    let cost = |group: &Group| group.totals.jit_ms.unwrap_or(0.0);
    groups.sort_by(|one, other| {
        cost(other).total_cmp(&cost(one)).then(other.totals.count.cmp(&one.totals.count))
    });
    groups
}

fn group_table(title: &str, groups: &[Group]) -> Table {
    let numbers = ["JIT ms", "Count", "IL bytes", "Code bytes"].map(Heading::number);
    let mut table = Table::new(numbers.into_iter().chain([Heading::flexible(title)]));
    for Group { name, totals } in groups {
        let Totals { count, jit_ms, il_bytes, code_bytes } = *totals;
        table.push([
            Cell::from(jit_ms.map(time)),
            whole(count),
            il_bytes.into(),
            code_bytes.into(),
            name.as_str().into(),
        ]);
    }
    table
}
