//! Which samples belong in `perf.data.txt`. PerfView takes whatever is there for time.

use perfbridge_trace::{Sample, Trace, Unit, View, ViewKind};

#[derive(Clone, Copy)]
pub(super) enum Role {
    Cpu,
    /// `with_cpu`: there is no CPU view, so this one must give the running time as well.
    ThreadTime {
        with_cpu: bool,
    },
}

pub(super) struct Content<'a> {
    views: Vec<Entry<'a>>,
    met_negative: bool,
}

struct Entry<'a> {
    view: &'a View,
    role: Option<Role>,
    has_samples: bool,
}

impl<'a> Content<'a> {
    pub(super) fn new(tables: &'a Trace) -> Self {
        let stands_for_time = |view: &View| !matches!(view.unit, Unit::Bytes | Unit::Events);
        let with_cpu = !tables.view(&ViewKind::Cpu).is_some_and(stands_for_time);
        let entry = |view: &'a View| {
            let role = match view.kind {
                ViewKind::Cpu => Some(Role::Cpu),
                ViewKind::ThreadTime => Some(Role::ThreadTime { with_cpu }),
                _ => None,
            };
            Entry { view, role: role.filter(|_| stands_for_time(view)), has_samples: false }
        };
        Self { views: tables.views.iter().map(entry).collect(), met_negative: false }
    }

    /// What a sample of this view is to PerfView and for how many nanoseconds, if it is to be written.
    pub(super) fn admit(&mut self, view: usize, sample: &Sample) -> Option<(Role, u64)> {
        let entry = &mut self.views[view];
        entry.has_samples = true;
        let role = entry.role?;
        self.met_negative |= sample.weight < 0;
        let nanoseconds_each = Unit::Nanoseconds.scale() / entry.view.unit.scale();
        Some((role, sample.weight.saturating_mul(nanoseconds_each).try_into().ok()?))
    }

    pub(super) fn notices(&self) -> Vec<String> {
        let notice = |Entry { view: View { kind, unit, .. }, role, .. }: &Entry<'_>| match role {
            None => Some(format!(
                "PerfView finds only CPU and blocked time in a .trace.zip. The archive holds the {kind} view \
                 too; to see it in PerfView, convert it to .perfView.xml.zip with --view {kind}."
            )),
            Some(_) if *unit != Unit::Nanoseconds => Some(format!(
                "The {kind} view counts {}, not time. PerfView will show each as 1 ms.",
                unit.label()
            )),
            Some(_) => None,
        };
        let negative =
            "PerfView cannot show negative weights from a .trace.zip; write .perfView.xml.zip for it.";
        (self.views.iter().filter(|entry| entry.has_samples).filter_map(notice))
            .chain(self.met_negative.then(|| negative.to_owned()))
            .collect()
    }
}
