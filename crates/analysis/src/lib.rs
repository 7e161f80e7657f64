//! PerfView's analysis: filter, group, fold, by-name, trees and diff.
//!
//! A [`Subject`] is one view of a trace, or of two that are compared. A [`Query`] picks its samples and shapes
//! their stacks into a [`Profile`], which answers in [`Row`]s: by name, or as an [`Outline`] of callers or
//! callees. A [`Report`] does all of that in one step, and prints the answer.

mod by_name;
mod census;
mod compare;
mod content;
mod cost;
mod error;
mod frame_name;
mod key;
mod lines;
mod outline;
mod overweight;
mod profile;
mod query;
mod report;
mod row;
mod scope;
mod shaping;
mod subject;
mod summary;
pub mod table;
mod timeline;
mod when;
mod window;

pub use by_name::ByName;
pub use cost::{Column, Order};
pub use error::{Error, Field};
pub use key::comparison_key;
pub use lines::{LineCost, MethodLines};
pub use outline::{Branch, Outline, Show, Walk};
pub use overweight::Overweight;
pub use profile::Profile;
pub use query::{Query, Shape, Shaped};
pub use report::{Layout, Report, ReportFormat, ReportOptions};
pub use row::{Comparison, Row};
pub use shaping::{PRESETS, Pattern, Unmatched};
pub use subject::{Subject, pick_view};
pub use summary::Summary;
pub use timeline::{Lane, ProcessChoice, Timeline};
pub use when::When;
pub use window::Window;
