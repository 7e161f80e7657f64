//! The first screen: where the CPU goes, the application's hottest methods, and what is wrong.
//!
//! [`roles`] says what each frame is, [`attribution`] what that makes of a stack, and [`findings`] compares the
//! figures with the [`thresholds`].

mod attribution;
mod findings;
mod methods;
mod roles;
mod selection;
mod text;
mod thresholds;

use perfbridge_trace::{Trace, ViewKind};
use serde::Serialize;

pub use self::attribution::Subsystem;
use self::attribution::{Attribution, Spent};
pub use self::findings::Finding;
pub use self::methods::{Callee, HotMethod};
pub(crate) use self::roles::{is_background_compiler, is_runtime};
use self::selection::Selection;
pub use self::text::shell_word;
use crate::{Error, Profile, Query, Subject, Summary};

/// What `converter summary` prints. It serializes as the `--json` document.
#[derive(Clone, Debug, Serialize)]
pub struct Overview {
    /// The size and quality of the view that the shares are of: CPU time, if there is any.
    pub summary: Option<Summary>,
    /// Every subsystem, the largest first.
    pub subsystems: Vec<Share>,
    /// The application's methods, the hottest first.
    pub methods: Vec<HotMethod>,
    /// The hottest code that none of those calls.
    pub elsewhere: Vec<Callee>,
    /// The costliest first.
    pub findings: Vec<Finding>,
    /// What would tell more.
    pub hints: Vec<Hint>,
    /// How many of the frames in the application's own modules have a name, if it has any.
    pub own_named_percent: Option<f64>,
}

/// One subsystem's part.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Share {
    /// The subsystem.
    pub name: Subsystem,
    /// Of the view's total.
    pub percent: f64,
}

/// Something that the capture cannot tell, and the command that would.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Hint {
    /// One sentence.
    pub text: String,
    /// A shell's command line.
    pub command: String,
}

impl Overview {
    /// Of the processes, times and requests of `query`; its patterns are not used. `input` is how a shell's command
    /// names the capture.
    pub fn new(trace: &Trace, query: &Query, input: &str) -> Result<Self, Error> {
        let Query { process, from, to, route, request, latency, .. } = query.clone();
        let query = Query { process, from, to, route, request, latency, ..Query::default() };
        let selection = Selection::new(trace, &query, input)?;
        let view = trace.default_view();
        let summarize =
            |view| Ok(Profile::new(&Subject::of_view(trace, view, Default::default()), &query)?.summary());
        let summary = view.map(summarize).transpose()?;

        let attribution = Attribution::new(trace);
        let mut spent = Spent::default();
        let mut tally = methods::Tally::default();
        for sample in view.into_iter().flat_map(|view| selection.samples(view)) {
            let (subsystem, weight) = (attribution.subsystem(&sample), sample.weight.unsigned_abs() as f64);
            spent.add(subsystem, weight, selection.is_late(&sample));
            tally.add(attribution.stack(sample.stack), subsystem, weight);
        }
        let (methods, elsewhere) = tally.ranked(&attribution, spent.total());
        let cpu = view.filter(|view| view.kind == ViewKind::Cpu).and(summary.as_ref());
        let evidence = findings::Evidence {
            selection: &selection,
            attribution: &attribution,
            cpu,
            spent: &spent,
            methods: &methods,
        };
        let (findings, hints) = (evidence.findings(), evidence.hints());
        let own_named_percent = tally.own_named_percent();
        Ok(Self {
            summary,
            subsystems: spent.shares(),
            methods,
            elsewhere,
            findings,
            hints,
            own_named_percent,
        })
    }
}
