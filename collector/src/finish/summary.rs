//! What the collector says once the archive is saved.

use std::collections::BTreeMap;
use std::path::Path;

use perfbridge_analysis::table::{number, shorten};
use perfbridge_trace::{Frame, FrameId, Id, ModuleKind, Naming, SymbolSource, Trace, View, ViewKind};
use rustc_hash::FxHashMap;

use crate::console;

const TOP_METHODS: usize = 10;

/// Counts by frame over the first view, since frames get their names only after the samples have passed.
#[derive(Default)]
pub(super) struct Tally {
    samples: u64,
    weight: u64,
    frames: Vec<FrameTally>,
    /// The weight of each later view, by its index.
    other_views: BTreeMap<usize, u64>,
}

#[derive(Clone, Copy, Default)]
struct FrameTally {
    uses: u64,
    weight_as_leaf: u64,
}

impl Tally {
    pub(super) fn add_to_other_view(&mut self, view: usize, weight: u64) {
        let total = self.other_views.entry(view).or_default();
        *total = total.saturating_add(weight);
    }

    /// `frames` are leaf first.
    pub(super) fn add(&mut self, weight: u64, frames: impl Iterator<Item = FrameId>) {
        self.samples += 1;
        self.weight = self.weight.saturating_add(weight);
        for (depth, frame) in frames.enumerate() {
            if frame.index() >= self.frames.len() {
                self.frames.resize(frame.index() + 1, FrameTally::default());
            }
            let tally = &mut self.frames[frame.index()];
            tally.uses += 1;
            tally.weight_as_leaf = tally.weight_as_leaf.saturating_add(if depth == 0 { weight } else { 0 });
        }
    }

    fn used(&self) -> impl Iterator<Item = (FrameId, FrameTally)> {
        let all = self.frames.iter().enumerate().map(|(index, &tally)| (FrameId::from_index(index), tally));
        all.filter(|(_, tally)| tally.uses > 0)
    }

    pub(super) fn print(&self, trace: &Trace, archive: Option<&Path>) {
        let mut lines = vec![self.size(trace)];
        lines.extend((self.samples > 0).then(|| self.quality(trace)));
        lines.extend(self.other_views(trace));
        lines.extend(trace.captures[Trace::only_capture()].notes.iter().cloned());
        lines.push(String::new());
        lines.extend(self.top_methods(trace));
        lines.push(String::new());
        lines.extend(archive.map_or_else(
            || vec!["Trace written to standard output.".to_owned()],
            |path| self.next_steps(trace, path),
        ));
        lines.iter().for_each(console::say);
    }

    fn size(&self, trace: &Trace) -> String {
        let capture = &trace.captures[Trace::only_capture()];
        let total = trace.views.first().map(|view| format!(" ({})", total(view, self.weight)));
        format!(
            "{} samples over {:.1} s{}, {} lost.",
            number(self.samples as f64, 0),
            capture.duration as f64 / 1e9,
            total.unwrap_or_default(),
            number(capture.quality.lost_samples as f64, 0),
        )
    }

    fn other_views(&self, trace: &Trace) -> Option<String> {
        let totals = self.other_views.iter().map(|(&view, &weight)| total(&trace.views[view], weight));
        let totals: Vec<_> = totals.collect();
        (!totals.is_empty()).then(|| format!("More to see with --view: {}.", totals.join("; ")))
    }

    fn quality(&self, trace: &Trace) -> String {
        let [mut code, mut unnamed, mut broken] = [0; 3];
        for (frame, FrameTally { uses, .. }) in self.used() {
            match trace.namings(frame).next() {
                Some(Naming::Function { .. } | Naming::Stub) => code += uses,
                Some(Naming::Unknown { .. }) => (code, unnamed) = (code + uses, unnamed + uses),
                _ => broken += uses * u64::from(trace.frames[frame] == Frame::Broken),
            }
        }
        // Rounded down, so that 100% means all.
        let share = |part: u64, whole: u64| (part as f64 * 1000.0 / whole.max(1) as f64).floor() / 10.0;
        format!(
            "{:.1}% of frames are named, and {:.1}% of stacks are whole.",
            share(code - unnamed, code),
            share(self.samples.saturating_sub(broken), self.samples)
        )
    }

    fn top_methods(&self, trace: &Trace) -> Vec<String> {
        let mut weights = FxHashMap::<String, u64>::default();
        for (frame, tally) in self.used().filter(|(_, tally)| tally.weight_as_leaf > 0) {
            let name = trace.namings(frame).next_back().map(|naming| naming.to_string()).unwrap_or_default();
            *weights.entry(name).or_default() += tally.weight_as_leaf;
        }
        let mut weights = Vec::from_iter(weights);
        weights.sort_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
        let width = terminal_size::terminal_size_of(std::io::stderr())
            .map_or(usize::MAX, |(width, _)| width.0.into());
        let row = |(name, weight): &(String, u64)| {
            format!(
                "{:6.1}%  {}",
                *weight as f64 * 100.0 / self.weight as f64,
                shorten(name, width.max(40) - 9)
            )
        };
        weights.iter().take(TOP_METHODS).map(row).collect()
    }

    fn next_steps(&self, trace: &Trace, archive: &Path) -> Vec<String> {
        let lacks_runtime_symbols = self.used().any(|(frame, _)| {
            trace.namings(frame).next() == Some(Naming::Unknown { module: Some("libcoreclr.so") })
        });
        let file = shell_word(&archive.to_string_lossy());
        let steps = [
            Some((format!("collector view {file}"), "the whole table, here")),
            Some((format!("converter view {file}"), "callers, callees and a flame graph, in a browser")),
            lacks_runtime_symbols.then(|| {
                (format!("converter view {file} --ms-symbols"), "the same, with libcoreclr.so named")
            }),
            (!trace.attachments.is_empty()).then(|| {
                (format!("converter events {file}"), "the runtime's events; see also `converter stats`")
            }),
            trace.view(&ViewKind::Cpu).map(|_| (format!("PerfView {file}"), "on Windows")),
        ];
        let width = steps.iter().flatten().map(|(command, _)| command.chars().count()).max().unwrap_or(0);
        let steps =
            steps.into_iter().flatten().map(|(command, result)| format!("  {command:width$}  # {result}"));
        // Scripts written for perfcollect look for this last line.
        ["Next:".to_owned()]
            .into_iter()
            .chain(steps)
            .chain([format!("Trace saved to {}", archive.display())])
            .collect()
    }
}

/// Why kernel frames have no names, if they have none.
pub(super) fn kernel_note(trace: &Trace) -> Option<String> {
    let kernel = trace.modules.rows().iter().find(|module| module.kind == ModuleKind::Kernel)?;
    let SymbolSource::Missing(reason) = &kernel.symbols else { return None };
    Some(format!("Kernel frames have no names: {reason}."))
}

fn total(view: &View, weight: u64) -> String {
    let shown = view.unit.shown(weight.try_into().unwrap_or(i64::MAX));
    format!("{}: {} {}", view.kind, number(shown, 0), view.unit.label())
}

/// `text`, quoted if a shell would read anything into it.
fn shell_word(text: &str) -> String {
    let is_plain = text.chars().all(|c| c.is_alphanumeric() || "_-./".contains(c));
    if is_plain { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
