//! PerfView's overweight analysis: how each name's change compares with the whole's.

use serde::Serialize;

use crate::cost::Amount;

/// How a name's inclusive growth compares with the total's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Overweight {
    /// Its growth, in percent of what it would be had everything grown alike.
    pub overweight: f64,
    /// Its growth, in percent of the total's.
    pub responsibility: f64,
    /// From 0 to 6: high for a name that explains much of the change and is far from the root.
    pub interest: u8,
}

impl Overweight {
    pub(crate) fn new(part: Amount, total: Amount, scale: f64) -> Option<Self> {
        let total_growth = total.net(scale);
        if [part.input, part.baseline, total.input, total.baseline].contains(&0) || total_growth == 0.0 {
            return None;
        }
        let responsibility = part.net(scale) / total_growth * 100.0;
        let overweight = responsibility * total.baseline as f64 / part.baseline as f64;
        let share = part.input as f64 / total.input as f64;
        let signs = [
            overweight.abs() > 110.0,
            responsibility.abs() > 5.0,
            responsibility.abs() > 20.0,
            responsibility.abs() > 100.0,
            share < 0.95,
            share < 0.75,
        ];
        Some(Self { overweight, responsibility, interest: signs.into_iter().map(u8::from).sum() })
    }
}
