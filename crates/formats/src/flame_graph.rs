//! Flame graphs, drawn by inferno.

use std::io;

use inferno::flamegraph::color::{Color, PaletteMap};
use inferno::flamegraph::{Options, TextTruncateDirection};
use perfbridge_trace::{NameKind, NamedStacks};

use crate::Profile;
use crate::folded::Lines;
use crate::limits::FLAME_GRAPH_TEXT;
use crate::write::Out;
use crate::write::totals::{Totals, path_sums, slot};
use crate::write::xml::xml_text;

/// Frames with less than this percentage of the total are narrower than a pixel, and are not drawn.
const THINNEST_PERCENT: f64 = 0.01;
/// Each stack is drawn from its whole path, so the work grows with the square of the height.
const TALLEST: usize = 1000;
/// The graph's script places frames with doubles, which count exactly up to here.
const LARGEST_TOTAL: f64 = (1u64 << 53) as f64;
const DIFFERENTIAL: &str =
    "Widths are the input's. A red frame's own cost grew, and a blue one's shrank or its callees have gone.";

/// Negative weights are a baseline's, and make the graph a differential one.
pub(crate) fn write(out: &mut Out<'_>, profile: Profile<'_>, notices: &mut Vec<String>) -> io::Result<()> {
    let stacks = profile.stacks;
    let totals = Totals::of(stacks, |weight| weight.max(0));
    let total: f64 = totals.iter().map(|(_, total)| total.weight as f64).sum();
    if total == 0.0 || total > LARGEST_TOTAL * 1000.0 {
        return Err(io::Error::other(format!("a flame graph cannot show a total weight of {total}")));
    }
    let is_difference = stacks.samples.iter().any(|sample| sample.weight < 0);
    let before = is_difference.then(|| Totals::of(stacks, |weight| weight.min(0).saturating_abs()));
    let (weights, pruned) =
        prune(stacks, &totals, before.as_ref(), (total * THINNEST_PERCENT / 100.0) as i64);
    if pruned {
        notices.push(format!(
            "Frames below {THINNEST_PERCENT}%, or more than {TALLEST} deep, are not drawn; their callers keep their weight."
        ));
    }
    if is_difference {
        notices.push(DIFFERENTIAL.into());
    }

    let lines = Lines::new(stacks, drawable);
    if text_size(stacks, &lines, &weights) > FLAME_GRAPH_TEXT {
        return Err(io::Error::other(format!(
            "the stacks to draw have more than {} GiB of names; use --fold-percent or --group, or `converter view`",
            FLAME_GRAPH_TEXT >> 30
        )));
    }
    let mut text = Vec::new();
    lines.each(
        |stack| weights[slot(stack)],
        |path, Weights { before, after }| {
            let weights = if is_difference { format!("{before} {after}") } else { after.to_string() };
            text.push([path, &weights].join(" "));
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
    options.subtitle = is_difference.then(|| DIFFERENTIAL.into());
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

/// A stack's weight, and in a difference its baseline's.
#[derive(Clone, Copy, Default, PartialEq)]
struct Weights {
    before: i64,
    after: i64,
}

/// The own weights in each [`slot`], once stacks thinner than `thinnest`, or too tall, have given theirs to their callers.
fn prune(
    stacks: &NamedStacks,
    after: &Totals,
    before: Option<&Totals>,
    thinnest: i64,
) -> (Vec<Weights>, bool) {
    let weigh = |stack| Weights {
        before: before.map_or(0, |before| before.get(stack).weight),
        after: after.get(stack).weight,
    };
    let all = std::iter::once(None).chain(stacks.stacks.iter().map(|(id, _)| Some(id)));
    let mut own: Vec<_> = all.map(weigh).collect();
    let mut inclusive: Vec<_> = own.iter().map(|weights| weights.after).collect();
    let heights = path_sums(&stacks.stacks, |_| 1);
    let mut pruned = false;
    for (id, node) in stacks.stacks.iter().rev().filter(|(_, node)| node.caller.is_some()) {
        let (at, caller) = (slot(Some(id)), slot(node.caller));
        inclusive[caller] += inclusive[at];
        // What has gone has no width, so its caller shows the loss.
        if inclusive[at] < thinnest.max(1) || heights[at] > TALLEST {
            let given = std::mem::take(&mut own[at]);
            pruned |= given.after > 0;
            own[caller].after += given.after;
            own[caller].before = own[caller].before.saturating_add(given.before);
        }
    }
    (own, pruned)
}

/// The bytes in the paths of the stacks that have a weight.
fn text_size(stacks: &NamedStacks, lines: &Lines<'_>, weights: &[Weights]) -> usize {
    let lengths = path_sums(&stacks.stacks, |name| lines.names[name].len() + 1);
    let drawn = lengths.into_iter().zip(weights).filter(|(_, weights)| **weights != Weights::default());
    drawn.fold(0, |size, (length, _)| size.saturating_add(length))
}

/// inferno would take a number that ends a name for the weight of a differential graph, and drop an ending
/// such as `_[k]`.
fn drawable(name: String) -> String {
    let name = xml_text(name.trim());
    match name.rsplit_once(' ') {
        Some((rest, last)) if last.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') => {
            format!("{rest}\u{a0}{last}")
        }
        _ if ["_[k]", "_[w]", "_[i]", "_[j]"].iter().any(|ending| name.ends_with(ending)) => {
            format!("{name}\u{2060}")
        }
        _ => name.into_owned(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_keeps_an_ending_that_inferno_takes_for_an_annotation() {
        let stacks = "a;f_[k] 1\na;f 1\n".as_bytes();
        let trace = &crate::read_stream("stacks", stacks).unwrap();
        let stacks = &super::NamedStacks::new(trace, &trace.views[0], Default::default());
        let mut svg = Vec::new();
        crate::write(crate::Format::Svg, &mut svg, crate::Profile { name: "", trace, stacks }).unwrap();
        assert!(String::from_utf8(svg).unwrap().contains("<title>f_[k]"));
    }
}
