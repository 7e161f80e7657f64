//! What a format cannot hold.

use perfbridge_trace::{NamedStacks, Sample};
use rustc_hash::FxHashMap;

use super::{Format, Profile};

/// For a format that has no negative weights and stacks that have: each stack once, if its sum is positive.
pub(super) fn without_negative_weights(
    format: Format,
    stacks: &NamedStacks,
    notices: &mut Vec<String>,
) -> Option<NamedStacks> {
    let is_unsigned = matches!(format, Format::Speedscope | Format::Chrome);
    if !is_unsigned || stacks.samples.iter().all(|sample| sample.weight >= 0) {
        return None;
    }
    let mut rows = FxHashMap::default();
    let mut samples: Vec<Sample> = Vec::new();
    for sample in &stacks.samples {
        let row = *rows.entry(sample.stack).or_insert_with(|| {
            samples.push(Sample { weight: 0, ..*sample });
            samples.len() - 1
        });
        samples[row].weight = samples[row].weight.saturating_add(sample.weight);
    }
    samples.retain(|sample| sample.weight > 0);
    notices.push(format!(
        "The {format} format has no negative weights, so it shows only the stacks whose sum is positive. \
         PerfView XML, pprof, folded stacks and the Firefox format keep the others."
    ));
    Some(NamedStacks { samples, ..stacks.clone() })
}

/// The parts of the trace that did not go into the file.
pub(super) fn of(format: Format, Profile { trace, stacks, .. }: Profile<'_>) -> Vec<String> {
    let mut notices = Vec::new();
    let others = trace.views.iter().filter(|view| view.kind != stacks.kind && !view.samples.is_empty());
    let others: Vec<_> = others.map(|view| view.kind.as_str()).collect();
    if !others.is_empty() {
        notices.push(format!(
            "This file holds the {} view. For another, convert again with --view: {}.",
            stacks.kind,
            others.join(", ")
        ));
    }

    let is_timed = trace.captures.rows().iter().any(|capture| !capture.untimed);
    let has_timeline = matches!(format, Format::Chrome | Format::Firefox);
    let parts = [
        (is_timed && matches!(format, Format::Svg | Format::Folded | Format::Pprof), "the samples' times"),
        (is_timed && format == Format::Speedscope, "the gaps between samples"),
        (!trace.markers.is_empty() && !has_timeline, "events"),
        (!trace.counters.is_empty() && format != Format::Chrome, "counters"),
        (!trace.attachments.is_empty(), "attached files"),
    ];
    let parts: Vec<_> = parts.into_iter().filter_map(|(is_lost, part)| is_lost.then_some(part)).collect();
    if !parts.is_empty() {
        notices
            .push(format!("Left out, as the {format} format has no place for them: {}.", parts.join(", ")));
    }
    notices
}
