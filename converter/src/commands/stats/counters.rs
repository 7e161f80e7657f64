//! `converter stats counters`.

use std::io;

use perfbridge_analysis::table::{Cell, Heading, Table};
use perfbridge_clr::Topic;
use perfbridge_trace::Counter;
use serde::Serialize;

use super::page::Page;
use super::{Findings, Statistics, milliseconds};

/// Begins the name of a counter of one kind of mapping, which is read at the start and the end.
const MEMORY_KIND: &str = "memory/";

/// With more counters than this, only the collector's own, which have no provider, get a column.
const MOST_COLUMNS: usize = 10;

/// Counters are read once a second, but not all at the same instant. In milliseconds.
const SHORTEST_ROW: f64 = 500.0;

const TREND_WIDTH: usize = 24;

#[derive(Serialize)]
pub(super) struct Counters {
    counters: Vec<Series>,
    /// By kind of mapping, the largest at the end first.
    memory: Vec<Memory>,
    #[serde(skip)]
    most_rows: usize,
}

#[derive(Serialize)]
struct Series {
    name: String,
    unit: String,
    min: f64,
    mean: f64,
    max: f64,
    last: f64,
    /// Milliseconds from the capture's start, and the value then.
    points: Vec<(f64, f64)>,
}

#[derive(Serialize)]
struct Memory {
    kind: String,
    start_bytes: f64,
    end_bytes: Option<f64>,
}

impl Statistics for Counters {
    const TOPIC: Topic = Topic::Counters;
    const SUBJECT: &str = "counters";

    fn gather(findings: &Findings<'_>, top: usize) -> Option<Self> {
        let (kinds, others): (Vec<_>, Vec<_>) =
            findings.counters.iter().partition(|counter| counter.name.starts_with(MEMORY_KIND));
        let counters: Vec<_> = others.into_iter().filter_map(Series::of).collect();
        let memory = Memory::of(&kinds);
        (counters.len() + memory.len() > 0).then_some(Self { counters, memory, most_rows: top })
    }

    fn write(&self, page: &mut Page<'_>) -> io::Result<()> {
        let span = span(self.counters.iter());
        if !self.counters.is_empty() {
            let numbers = ["Min", "Mean", "Max", "Last"].map(Heading::number);
            let texts =
                [Heading::text("Unit"), Heading::text("Over time").optional(0), Heading::flexible("Counter")];
            let mut summary = Table::new(numbers.into_iter().chain(texts));
            for series in &self.counters {
                let numbers =
                    [series.min, series.mean, series.max, series.last].map(|value| series.cell(value));
                let texts =
                    [series.shown_unit().into(), series.trend(span).into(), series.name.as_str().into()];
                summary.push(numbers.into_iter().chain(texts));
            }
            page.table(&summary)?;
        }
        self.write_over_time(page)?;
        if !self.memory.is_empty() {
            let numbers = ["Start MB", "End MB", "Change"].map(Heading::number);
            let mut table = Table::new(numbers.into_iter().chain([Heading::flexible("Memory")]));
            for Memory { kind, start_bytes, end_bytes } in &self.memory {
                let [start, end] = [Some(*start_bytes), *end_bytes]
                    .map(|bytes| bytes.map(|bytes| Cell::Number(bytes / 1e6, 2)));
                let change = end_bytes.map(|end| Cell::Signed((end - start_bytes) / 1e6, 2));
                table.push([start.into(), end.into(), change.into(), kind.as_str().into()]);
            }
            page.table(&table)?;
        }
        Ok(())
    }
}

impl Counters {
    fn write_over_time(&self, page: &mut Page<'_>) -> io::Result<()> {
        let has_column = |series: &&Series| self.counters.len() <= MOST_COLUMNS || !series.name.contains('/');
        let columns: Vec<_> = self.counters.iter().filter(has_column).collect();
        let mut starts: Vec<_> =
            columns.iter().flat_map(|series| &series.points).map(|point| point.0).collect();
        starts.sort_by(f64::total_cmp);
        starts.dedup_by(|next, start| *next - *start < SHORTEST_ROW);
        let readings_per_row = starts.len().div_ceil(self.most_rows).max(1);
        let starts: Vec<_> = starts.into_iter().step_by(readings_per_row).collect();

        let title = |series: &&Series| {
            let name = series.name.rsplit('/').next().unwrap_or_default();
            let title = format!(
                "{name} {}",
                Some(series.shown_unit()).filter(|&unit| unit != name).unwrap_or_default()
            );
            Heading::number(title.trim_end())
        };
        let mut table = Table::new([Heading::number("Time ms")].into_iter().chain(columns.iter().map(title)));
        for (&start, &end) in starts.iter().zip(starts.iter().skip(1).chain([&f64::INFINITY])) {
            let values = columns
                .iter()
                .map(|series| series.highest(start, end).map(|value| series.cell(value)).into());
            table.push([Cell::Number(start, 0)].into_iter().chain(values));
        }
        if !starts.is_empty() {
            page.table(&table)?;
        }
        if readings_per_row > 1 {
            page.line(format_args!(
                "Each row has the highest of {readings_per_row} readings; --top 0 shows all."
            ))?;
        }
        if columns.len() < self.counters.len() {
            page.line("--match gives any of the runtime's counters a column over time.")?;
        }
        Ok(())
    }
}

/// The first and the last time of any of them.
fn span<'a>(all: impl Iterator<Item = &'a Series>) -> (f64, f64) {
    let times = all.flat_map(|series| &series.points).map(|point| point.0);
    times.fold((f64::INFINITY, 0.0), |(first, last), time| (first.min(time), time.max(last)))
}

impl Series {
    fn of(counter: &Counter) -> Option<Self> {
        let values = || counter.points.iter().map(|point| point.1);
        Some(Self {
            name: counter.name.clone(),
            unit: counter.unit.clone(),
            min: values().reduce(f64::min)?,
            mean: values().sum::<f64>() / counter.points.len() as f64,
            max: values().reduce(f64::max)?,
            last: values().next_back()?,
            points: counter.points.iter().map(|&(time, value)| (milliseconds(time), value)).collect(),
        })
    }

    fn is_in_bytes(&self) -> bool {
        self.unit == "bytes"
    }

    fn shown_unit(&self) -> &str {
        if self.is_in_bytes() { "MB" } else { &self.unit }
    }

    fn cell(&self, value: f64) -> Cell {
        if self.is_in_bytes() {
            return Cell::Number(value / 1e6, 1);
        }
        let is_whole = [self.min, self.max, self.last, value].iter().all(|value| value.fract() == 0.0);
        Cell::Number(
            value,
            if is_whole || self.max >= 1000.0 {
                0
            } else if self.max >= 10.0 {
                1
            } else {
                2
            },
        )
    }

    /// From `start` until just before `end`. A mean would hide the spikes.
    fn highest(&self, start: f64, end: f64) -> Option<f64> {
        let [from, to] = [start, end].map(|edge| self.points.partition_point(|&(time, _)| time < edge));
        self.points.get(from..to)?.iter().map(|point| point.1).reduce(f64::max)
    }

    /// One digit for each slice of the time: 0 to 9, as a share of the highest value.
    fn trend(&self, (first, last): (f64, f64)) -> String {
        // Readings are a second apart, so a shorter slice could miss them all.
        let slices = (((last - first) / 1050.0) as usize).clamp(1, TREND_WIDTH);
        let edge = |slice: usize| first + (last - first + 1.0) * slice as f64 / slices as f64;
        let digit = |value: f64| char::from_digit((9.0 * value / self.max).round() as u32, 10);
        (0..slices)
            .map(|slice| self.highest(edge(slice), edge(slice + 1)).and_then(digit).unwrap_or('_'))
            .collect()
    }
}

impl Memory {
    /// A kind that one of the two readings lacks had nothing then. A process that ended has only one reading.
    fn of(kinds: &[&Counter]) -> Vec<Self> {
        let times = || kinds.iter().flat_map(|kind| &kind.points).map(|point| point.0);
        let Some((first, last)) = times().min().zip(times().max()) else { return Vec::new() };
        let row = |kind: &&Counter| {
            let is_late = |point: &&(u64, f64)| point.0 - first > last - point.0;
            let value = |point: Option<&(u64, f64)>| point.map_or(0.0, |point| point.1);
            Self {
                kind: kind.name[MEMORY_KIND.len()..].to_owned(),
                start_bytes: value(kind.points.first().filter(|point| !is_late(point))),
                end_bytes: (last > first).then(|| value(kind.points.last().filter(is_late))),
            }
        };
        let mut rows: Vec<_> = kinds.iter().map(row).collect();
        let size = |row: &Self| row.end_bytes.unwrap_or(row.start_bytes);
        rows.sort_by(|one, other| size(other).total_cmp(&size(one)));
        rows
    }
}
