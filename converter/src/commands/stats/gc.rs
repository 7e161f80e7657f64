//! `converter stats gc`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;

use perfbridge_analysis::table::{Cell, Heading, Table, number};
use perfbridge_clr::Topic;
use perfbridge_trace::{Collection, CollectionKind, Marker, MarkerKind};
use serde::Serialize;

use super::page::{Page, count, counted, megabytes, time, whole};
use super::{Findings, Statistics, milliseconds, sum};

#[derive(Serialize)]
pub(super) struct Collections {
    #[serde(flatten)]
    all: Totals,
    /// Of the time for which the process was observed.
    paused_percent: Option<f64>,
    peak_before_bytes: Option<u64>,
    peak_after_bytes: Option<u64>,
    reasons: BTreeMap<String, usize>,
    /// By the oldest generation that was collected.
    generations: [Generation; 3],
    /// In time order.
    collections: Vec<Row>,
}

#[derive(Serialize)]
struct Generation {
    generation: u32,
    #[serde(flatten)]
    totals: Totals,
}

#[derive(Serialize)]
struct Totals {
    count: usize,
    pause_ms: Option<Pauses>,
    promoted_bytes: Option<u64>,
}

#[derive(Serialize)]
struct Pauses {
    total: f64,
    mean: f64,
    p50: f64,
    p90: f64,
    p99: f64,
    max: f64,
}

#[derive(Serialize)]
struct Row {
    number: u32,
    time_ms: f64,
    generation: u32,
    kind: CollectionKind,
    reason: String,
    pause_ms: f64,
    duration_ms: f64,
    before_bytes: Option<u64>,
    after_bytes: Option<u64>,
    promoted_bytes: Option<u64>,
    /// Generations 0 to 2, the large-object heap and the pinned-object heap.
    after_bytes_by_heap: Option<[u64; 5]>,
}

impl Statistics for Collections {
    const TOPIC: Topic = Topic::Gc;
    const SUBJECT: &str = "garbage collections";

    fn gather(findings: &Findings<'_>, top: usize) -> Option<Self> {
        let mut found: Vec<(&Marker, &Collection)> = (findings.markers.iter())
            .filter_map(
                |&marker| if let MarkerKind::Gc(gc) = &marker.kind { Some((marker, &**gc)) } else { None },
            )
            .collect();
        let each = || found.iter().map(|&(_, gc)| gc);
        let all = Totals::of(each());
        let paused = all.pause_ms.as_ref()?.total;
        let generations = [0, 1, 2].map(|generation| Generation {
            generation,
            totals: Totals::of(each().filter(|gc| gc.generation.min(2) == generation)),
        });
        let peak_before_bytes = each().filter_map(|gc| gc.size_before).max();
        let peak_after_bytes = each().filter_map(Collection::size_after).max();
        let mut reasons = BTreeMap::new();
        each().for_each(|gc| *reasons.entry(gc.reason.clone()).or_default() += 1);

        found.sort_by_key(|(_, gc)| Reverse(gc.pause));
        found.truncate(top);
        found.sort_by_key(|(marker, gc)| (marker.time, gc.number));
        Some(Self {
            all,
            paused_percent: (findings.duration > 0)
                .then(|| (100.0 * paused / milliseconds(findings.duration)).min(100.0)),
            peak_before_bytes,
            peak_after_bytes,
            reasons,
            generations,
            collections: found.into_iter().map(Row::of).collect(),
        })
    }

    fn write(&self, page: &mut Page<'_>) -> io::Result<()> {
        let paused = number(self.all.pause_ms.as_ref().map_or(0.0, |pauses| pauses.total), 3);
        let share =
            self.paused_percent.map_or(String::new(), |percent| format!(", {percent:.2}% of the time"));
        let collections = counted(self.all.count, "collection");
        page.line(format_args!("{collections} paused it for {paused} ms{share}."))?;
        let peak =
            |(bytes, when): (Option<u64>, _)| Some(format!("{} MB {when}", number(bytes? as f64 / 1e6, 2)));
        let peaks =
            [(self.peak_before_bytes, "before a collection"), (self.peak_after_bytes, "after a collection")];
        let peaks: Vec<_> = peaks.into_iter().filter_map(peak).collect();
        if !peaks.is_empty() {
            page.line(format_args!("Largest heap: {}.", peaks.join(", ")))?;
        }
        let reasons: Vec<_> =
            self.reasons.iter().map(|(reason, &times)| format!("{} {reason}", count(times))).collect();
        page.line(perfbridge_trace::terminal::printable(&format!("Reasons: {}.", reasons.join(", "))))?;

        let titles = ["Gen", "Count", "Pause ms", "Mean", "P50", "P90", "P99", "Max", "Promoted MB"];
        let mut totals = Table::new(titles.map(Heading::number));
        for Generation { generation, totals: of_one } in &self.generations {
            totals.push(of_one.cells(u64::from(*generation).into()));
        }
        totals.push(self.all.cells("all".into()));
        page.table(&totals)?;

        let mut list = Table::new(Row::headings());
        self.collections.iter().for_each(|row| list.push(row.cells()));
        page.table(&list)?;
        page.rest(self.collections.len(), self.all.count, "longest pauses")
    }
}

impl Totals {
    fn of<'a>(collections: impl Iterator<Item = &'a Collection>) -> Self {
        let (mut pauses, promoted): (Vec<_>, Vec<_>) = collections.map(|gc| (gc.pause, gc.promoted)).unzip();
        pauses.sort_unstable();
        let (count, total) = (pauses.len(), milliseconds(sum(pauses.iter().copied())));
        // By nearest rank, so that each is a pause that really happened.
        let percentile = |percent: usize| milliseconds(pauses[(count * percent).div_ceil(100) - 1]);
        let pause_ms = (count > 0).then(|| {
            let [p50, p90, p99, max] = [50, 90, 99, 100].map(percentile);
            Pauses { total, mean: total / count as f64, p50, p90, p99, max }
        });
        Self { count, pause_ms, promoted_bytes: promoted.into_iter().flatten().reduce(u64::saturating_add) }
    }

    fn cells(&self, label: Cell) -> impl Iterator<Item = Cell> {
        let pauses = self.pause_ms.iter().flat_map(|of| [of.total, of.mean, of.p50, of.p90, of.p99, of.max]);
        [label, whole(self.count)].into_iter().chain(pauses.map(time)).chain([megabytes(self.promoted_bytes)])
    }
}

impl Row {
    fn of((marker, gc): (&Marker, &Collection)) -> Self {
        Self {
            number: gc.number,
            time_ms: milliseconds(marker.time),
            generation: gc.generation,
            kind: gc.kind,
            reason: gc.reason.clone(),
            pause_ms: milliseconds(gc.pause),
            duration_ms: milliseconds(marker.duration),
            before_bytes: gc.size_before,
            after_bytes: gc.size_after(),
            promoted_bytes: gc.promoted,
            after_bytes_by_heap: gc.sizes_after,
        }
    }

    fn headings() -> impl Iterator<Item = Heading> {
        let heaps = ["Gen0 MB", "Gen1 MB", "Gen2 MB", "LOH MB", "POH MB"]
            .map(|title| Heading::number(title).optional(0));
        let first = [
            Heading::number("GC"),
            Heading::number("Time ms"),
            Heading::number("Gen"),
            Heading::text("Kind"),
            Heading::text("Reason"),
            Heading::number("Pause ms"),
            Heading::number("Lasted ms").optional(1),
            Heading::number("Before MB"),
            Heading::number("After MB"),
            Heading::number("Promoted MB").optional(2),
        ];
        first.into_iter().chain(heaps)
    }

    fn cells(&self) -> impl Iterator<Item = Cell> {
        let heaps = self.after_bytes_by_heap.into_iter().flatten().map(|bytes| megabytes(Some(bytes)));
        let first = [
            u64::from(self.number).into(),
            time(self.time_ms),
            u64::from(self.generation).into(),
            self.kind.as_str().into(),
            self.reason.as_str().into(),
            time(self.pause_ms),
            time(self.duration_ms),
            megabytes(self.before_bytes),
            megabytes(self.after_bytes),
            megabytes(self.promoted_bytes),
        ];
        first.into_iter().chain(heaps)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_by_nearest_rank() {
        let all: Vec<_> =
            (1..=200).rev().map(|ms| Collection { pause: ms * 1_000_000, ..Collection::default() }).collect();
        let of = |count| {
            Totals::of(all[..count].iter()).pause_ms.map(|of| [of.mean, of.p50, of.p90, of.p99, of.max])
        };
        assert_eq!(of(200), Some([100.5, 100.0, 180.0, 198.0, 200.0]));
        assert_eq!(of(1), Some([200.0; 5]));
        assert_eq!(of(0), None);
    }
}
