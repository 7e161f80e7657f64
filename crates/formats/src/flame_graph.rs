//! Flame graphs, drawn by inferno.

use std::io;

use inferno::flamegraph::color::{Color, PaletteMap};
use inferno::flamegraph::{Options, TextTruncateDirection};
use perfbridge_trace::{NameKind, NamedStacks, StackId, Table};

use crate::Profile;
use crate::folded::Lines;
use crate::perfview::xml_text;
use crate::write::Out;
use crate::write::totals::Totals;

/// Frames with less than this percentage of the total are narrower than a pixel, and are not drawn.
const THINNEST_PERCENT: f64 = 0.01;
/// The graph's script places frames with doubles, which count exactly up to here.
const LARGEST_TOTAL: f64 = (1u64 << 53) as f64;

pub(crate) fn write(out: &mut Out<'_>, profile: Profile<'_>, notices: &mut Vec<String>) -> io::Result<()> {
    let stacks = profile.stacks;
    let total: f64 = stacks.samples.iter().map(|sample| sample.weight as f64).sum();
    if total == 0.0 || total > LARGEST_TOTAL * 1000.0 {
        return Err(io::Error::other(format!("a flame graph cannot show a total weight of {total}")));
    }
    let totals = Totals::new(stacks);
    let (weights, pruned) = prune(stacks, &totals, (total * THINNEST_PERCENT / 100.0) as i64);
    if pruned {
        notices.push(format!(
            "Frames below {THINNEST_PERCENT}% are not drawn; their callers keep their weight."
        ));
    }

    let lines = Lines::new(stacks, drawable);
    let mut text = Vec::new();
    lines.each(
        |stack| stack.map_or(totals.get(None).weight, |stack| weights[stack]),
        |path, weight| {
            text.push(format!("{path} {weight}"));
            Ok(())
        },
    )?;

    let mut palette = PaletteMap::default();
    for (id, name) in stacks.names.iter() {
        if !matches!(name.kind, NameKind::Function | NameKind::Label) {
            palette.insert(&lines.names[id], Color { r: 200, g: 200, b: 205 });
        }
    }
    let mut options = Options::default();
    options.title = xml_text(&format!("{}: {}", profile.name, stacks.kind)).into_owned();
    options.count_name = stacks.unit.label().to_owned();
    // inferno rounds what it shows, and takes percentages from that. A small total keeps its finer unit.
    if total >= stacks.unit.scale() as f64 * SMALLEST_ROUNDED_TOTAL || is_whole(&totals, stacks.unit.scale())
    {
        options.factor = 1.0 / stacks.unit.scale() as f64;
    } else {
        options.count_name = fine_unit(stacks).to_owned();
    }
    options.min_width = 0.0;
    options.deterministic = true;
    options.palette_map = Some(&mut palette);
    options.text_truncate_direction = TextTruncateDirection::Right;
    // The lines are in the tree's order, which is all that inferno needs, though not always in their text's.
    options.flame_chart = true;
    inferno::flamegraph::from_lines(&mut options, text.iter().rev().map(String::as_str), out)
}

const SMALLEST_ROUNDED_TOTAL: f64 = 500.0;

fn is_whole(totals: &Totals, scale: i64) -> bool {
    totals.iter().all(|(_, total)| total.weight % scale == 0)
}

fn fine_unit(stacks: &NamedStacks) -> &'static str {
    if stacks.unit == perfbridge_trace::Unit::Nanoseconds { "ns" } else { "millionths" }
}

/// Each stack's own weight once those thinner than `thinnest` have given theirs to their callers.
fn prune(stacks: &NamedStacks, totals: &Totals, thinnest: i64) -> (Table<StackId, i64>, bool) {
    let mut own: Table<StackId, i64> =
        stacks.stacks.iter().map(|(id, _)| totals.get(Some(id)).weight).collect();
    let mut inclusive = own.clone();
    let mut pruned = false;
    for (id, node) in stacks.stacks.iter().rev() {
        let Some(caller) = node.caller else { continue };
        inclusive[caller] += inclusive[id];
        if inclusive[id] < thinnest {
            pruned |= own[id] > 0;
            own[caller] += std::mem::take(&mut own[id]);
        }
    }
    (own, pruned)
}

/// inferno would take a number that ends a name for the weight of a differential graph.
fn drawable(name: String) -> String {
    let name = xml_text(name.trim());
    match name.rsplit_once(' ') {
        Some((rest, last)) if last.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') => {
            format!("{rest}\u{a0}{last}")
        }
        _ => name.into_owned(),
    }
}
