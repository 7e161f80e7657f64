//! Folded stacks: one line for each stack, `outer;inner weight`.

mod lines;
mod read;

use std::io::{self, Write};

use perfbridge_trace::Unit;

pub(crate) use self::lines::Lines;
pub(crate) use self::read::{is_folded, read};
use crate::Profile;
use crate::write::totals::Totals;
use crate::write::{Out, number};

/// Stands for a `;` in a name.
const SEMICOLON: &str = "；";
/// Stands for a `#` that starts a name, and so might start a line.
const HASH: &str = "＃";

/// Weights are whole numbers, because speedscope skips any other line and inferno drops the fraction.
pub(crate) fn write(out: &mut Out<'_>, profile: Profile<'_>, notices: &mut Vec<String>) -> io::Result<()> {
    let (totals, unit) = (Totals::new(profile.stacks), profile.stacks.unit);
    let is_exact = |step: &i64| totals.iter().all(|(_, total)| total.weight % step == 0);
    let step = [unit.scale(), (unit.scale() / 1000).max(1)].into_iter().find(is_exact).unwrap_or(1);
    let counted = match (unit, unit.scale() / step) {
        (Unit::Samples, _) | (Unit::Millionths, 1) => None,
        (_, 1) => Some(unit.label()),
        (Unit::Nanoseconds, 1000) => Some("microseconds"),
        (Unit::Nanoseconds, _) => Some("nanoseconds"),
        (_, 1000) => Some("thousandths of the metric"),
        _ => Some("millionths of the metric"),
    };
    notices.extend(counted.map(|unit| format!("Folded stacks have no unit. These weights count {unit}.")));

    Lines::new(profile.stacks, |name| name).each(
        |stack| totals.get(stack).weight,
        |path, weight| {
            out.write_all(path.as_bytes())?;
            out.write_all(b" ")?;
            number::integer(out, weight / step)?;
            out.write_all(b"\n")
        },
    )
}
