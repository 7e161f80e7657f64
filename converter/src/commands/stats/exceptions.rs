//! `converter stats exceptions`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use perfbridge_analysis::table::{Heading, Table, number};
use perfbridge_clr::Topic;
use perfbridge_trace::MarkerKind;
use serde::Serialize;

use super::page::{Page, counted, time, whole};
use super::{Findings, Statistics, milliseconds};

#[derive(Serialize)]
pub(super) struct Exceptions {
    count: usize,
    per_second: Option<f64>,
    /// The most frequent first, like the messages.
    types: Vec<Row>,
    messages: Vec<Row>,
    #[serde(skip)]
    distinct: [usize; 2],
}

#[derive(Serialize)]
struct Row {
    #[serde(rename = "type")]
    type_name: Arc<str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<Arc<str>>,
    count: usize,
    first_ms: f64,
    last_ms: f64,
}

impl Statistics for Exceptions {
    const TOPIC: Topic = Topic::Exceptions;
    const SUBJECT: &str = "exceptions";

    fn gather(findings: &Findings<'_>, top: usize) -> Option<Self> {
        let (mut types, mut messages) = (rows(findings, false), rows(findings, true));
        let count = types.iter().map(|row| row.count).sum();
        let distinct = [types.len(), messages.len()];
        types.truncate(top);
        messages.truncate(top);
        let per_second =
            (findings.duration > 0).then(|| 1e3 * count as f64 / milliseconds(findings.duration));
        (count > 0).then_some(Self { count, per_second, types, messages, distinct })
    }

    fn write(&self, page: &mut Page<'_>) -> io::Result<()> {
        let rate = self.per_second.map_or(String::new(), |rate| format!(", {} a second", number(rate, 1)));
        let exceptions = counted(self.count, "exception");
        page.line(format_args!(
            "{exceptions}{rate}. `converter report --view exceptions` shows the stacks."
        ))?;
        page.table(&table(&self.types, &["Type"]))?;
        page.rest(self.types.len(), self.distinct[0], "most frequent types")?;
        page.table(&table(&self.messages, &["Type", "Message"]))?;
        page.rest(self.messages.len(), self.distinct[1], "most frequent messages")
    }
}

fn rows(findings: &Findings<'_>, by_message: bool) -> Vec<Row> {
    let mut rows = BTreeMap::new();
    for marker in &findings.markers {
        if let MarkerKind::Exception { type_name, message } = &marker.kind {
            let (message, now) = (by_message.then_some(message), milliseconds(marker.time));
            let row = rows.entry((type_name, message)).or_insert_with(|| Row {
                type_name: type_name.clone(),
                message: message.cloned(),
                count: 0,
                first_ms: now,
                last_ms: now,
            });
            (row.count, row.last_ms) = (row.count + 1, now);
        }
    }
    let mut rows: Vec<_> = rows.into_values().collect();
    rows.sort_by_key(|row| Reverse(row.count));
    rows
}

fn table(rows: &[Row], texts: &[&str]) -> Table {
    let times = ["First ms", "Last ms"].map(|title| Heading::number(title).optional(0));
    let texts = texts.iter().map(|&title| Heading::flexible(title));
    let mut table = Table::new([Heading::number("Count")].into_iter().chain(times).chain(texts));
    for row in rows {
        let (type_name, message) = (&*row.type_name, row.message.as_deref());
        table.push([
            whole(row.count),
            time(row.first_ms),
            time(row.last_ms),
            type_name.into(),
            message.into(),
        ]);
    }
    table
}
