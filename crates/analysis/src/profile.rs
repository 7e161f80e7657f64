//! A subject after a query: a call tree with the cost of each node.

use perfbridge_trace::{Interner, Name, NameId, NameKind, NamedStacks, Sample, StackId, Stacks, Table};

use crate::cost::{Amount, Own, Tally};
use crate::scope::{Census, Drawn, Scope};
use crate::shaping::{Place, Recursion, Shaping, Tree};
use crate::subject::end;
use crate::{Error, Query, Subject, Unmatched};

/// A [`Subject`] as a [`Query`] shows it.
#[derive(Debug)]
pub struct Profile<'a> {
    pub(crate) subject: &'a Subject<'a>,
    /// The input's, then the baseline's.
    pub(crate) scopes: Vec<Scope<'a>>,
    /// Of each scope.
    censuses: Vec<Census>,
    shaping: Shaping,
    pub(crate) own: Table<StackId, Own>,
    /// Empty for the nodes that no sample passes through.
    pub(crate) inclusive: Table<StackId, Tally>,
    links: Table<StackId, Links>,
    /// What the baseline's weights are multiplied by.
    pub(crate) scale: f64,
}

#[derive(Clone, Copy, Debug, Default)]
struct Links {
    first_callee: Option<StackId>,
    next_sibling: Option<StackId>,
}

/// A sample that the query keeps.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Kept {
    /// Cut to the time range. Its stack is still the subject's.
    pub(crate) sample: Sample,
    /// Its position in its view.
    pub(crate) index: usize,
    pub(crate) end: u64,
    pub(crate) in_baseline: bool,
    pub(crate) place: Place,
}

impl Kept {
    pub(crate) fn amount(&self) -> Amount {
        let weight = self.sample.weight;
        if self.in_baseline {
            Amount { input: 0, baseline: weight }
        } else {
            Amount { input: weight, baseline: 0 }
        }
    }
}

impl<'a> Profile<'a> {
    /// Answers `query`.
    pub fn new(subject: &'a Subject<'a>, query: &Query) -> Result<Self, Error> {
        Self::with_recursion(subject, query, Recursion::Merge)
    }

    pub(crate) fn with_recursion(
        subject: &'a Subject<'a>,
        query: &Query,
        recursion: Recursion,
    ) -> Result<Self, Error> {
        let mut scopes = vec![Scope::new(&subject.input, query)?];
        if let Some(baseline) = &subject.baseline {
            if baseline.unit != subject.input.unit && !query.normalize {
                let (baseline, input) = (baseline.unit.label(), subject.input.unit.label());
                return Err(Error::UnlikeUnits { baseline, input });
            }
            scopes.push(Scope::new(baseline, query).map_err(|error| Error::Baseline(error.into()))?);
        }

        let mut sampled: Table<StackId, bool> = vec![false; subject.stacks.len()].into();
        let censuses: Vec<_> = scopes.iter().map(|scope| Census::new(scope, subject.stacks.len())).collect();
        let stacks = censuses.iter().flat_map(Census::iter).filter_map(|(stack, _)| stack);
        stacks.for_each(|stack| sampled[stack] = true);
        let mut keeps_frameless = true;
        for shape in &query.within {
            let earlier = Shaping::new(subject, &sampled, shape, recursion)?;
            sampled = earlier.places.rows().iter().map(Option::is_some).collect();
            keeps_frameless &= earlier.frameless.is_some();
        }
        let mut shaping = Shaping::new(subject, &sampled, &query.shape, recursion)?;
        shaping.frameless = shaping.frameless.filter(|_| keeps_frameless);

        let (own, inclusive, links) = Default::default();
        let mut profile = Self { subject, scopes, censuses, shaping, own, inclusive, links, scale: 1.0 };
        profile.measure();
        if query.fold_percent > 0.0 {
            profile.fold_below(query.fold_percent);
        }
        let total = profile.total();
        if query.normalize && total.baseline != 0 {
            profile.scale = total.input as f64 / total.baseline as f64;
        }
        Ok(profile)
    }

    /// The patterns that matched nothing.
    pub fn unmatched(&self) -> &[Unmatched] {
        &self.shaping.unmatched
    }

    /// The shaped stacks, for a writer. A baseline's samples are among them, with negative weights.
    pub fn to_stacks(&self) -> NamedStacks {
        let mut names: Interner<NameId, Name> = Interner::default();
        let mut stacks = Stacks::default();
        let mut new_names: Table<NameId, Option<NameId>> = vec![None; self.tree().names.len()].into();
        let mut new_stacks: Table<StackId, Option<StackId>> = vec![None; self.tree().nodes.len()].into();
        for (id, node) in self.tree().nodes.iter().filter(|&(id, _)| !self.inclusive[id].is_empty()) {
            let Some(caller) = node.caller else { continue };
            let add_name = || names.push_distinct(self.tree().names[node.frame].clone());
            let frame = *new_names[node.frame].get_or_insert_with(add_name);
            let copy = perfbridge_trace::StackNode { caller: new_stacks[caller], frame };
            new_stacks[id] = Some(stacks.push_distinct(copy));
        }

        // Rounding is carried from sample to sample, so that a scaled baseline keeps its total.
        let mut carried = 0.0;
        let copy = |kept: Kept| {
            let mut sample = Sample { stack: new_stacks[kept.place.node], ..kept.sample };
            if kept.in_baseline {
                carried -= sample.weight as f64 * self.scale;
                sample.weight = carried.round() as i64;
                carried -= carried.round();
                // The baseline's threads are not rows of the input's trace.
                sample.thread = 0.into();
            }
            sample
        };
        let mut samples: Vec<_> = self.samples().map(copy).collect();
        samples.sort_by_key(|sample| sample.time);
        let input = &self.subject.input;
        NamedStacks { kind: input.kind.clone(), unit: input.unit, names, stacks, samples }
    }

    pub(crate) fn tree(&self) -> &Tree {
        &self.shaping.tree
    }

    pub(crate) fn total(&self) -> Amount {
        self.inclusive[Tree::root()].amount
    }

    /// The input's samples, then the baseline's.
    pub(crate) fn samples(&self) -> impl Iterator<Item = Kept> {
        self.scopes.iter().enumerate().flat_map(move |(side, scope)| {
            scope.samples().filter_map(move |(index, sample)| {
                let place = self.shaping.place(sample.stack)?;
                Some(Kept { sample, index, end: end(&sample, scope.side.unit), in_baseline: side > 0, place })
            })
        })
    }

    /// One side's samples, summed by the subject's stacks.
    pub(crate) fn drawn(&self, of_baseline: bool) -> impl Iterator<Item = (Option<StackId>, Drawn)> {
        let is_kept = |&(stack, _): &(_, Drawn)| self.shaping.place(stack).is_some();
        self.censuses[usize::from(of_baseline)].iter().filter(is_kept)
    }

    /// The callees of `node` that samples pass through.
    pub(crate) fn callees(&self, node: StackId) -> impl Iterator<Item = StackId> + use<'_, 'a> {
        std::iter::successors(self.links[node].first_callee, |&callee| self.links[callee].next_sibling)
    }

    /// Each node's own cost with that of its callees, except the callees called `cut`.
    pub(crate) fn roll_up(&self, cut: Option<NameId>) -> Table<StackId, Tally> {
        let mut sums: Table<StackId, Tally> = self.own.rows().iter().map(|own| own.tally).collect();
        for (id, node) in self.tree().nodes.iter().rev() {
            if let Some(caller) = node.caller.filter(|_| Some(node.frame) != cut) {
                let sum = sums[id];
                sums[caller].add(sum);
            }
        }
        sums
    }

    fn measure(&mut self) {
        let mut own: Table<StackId, Own> = vec![Own::default(); self.tree().nodes.len()].into();
        self.samples().for_each(|kept| {
            let own = &mut own[kept.place.node];
            own.tally.add(Tally { amount: kept.amount(), first: kept.sample.time, last: kept.end });
            if kept.place.folded {
                own.folded.add(kept.amount());
            }
        });
        self.own = own;
        self.sum_and_link();
    }

    fn sum_and_link(&mut self) {
        self.inclusive = self.roll_up(None);
        self.links = vec![Links::default(); self.own.len()].into();
        for (id, node) in self.shaping.tree.nodes.iter().rev() {
            if let Some(caller) = node.caller.filter(|_| !self.inclusive[id].is_empty()) {
                self.links[id].next_sibling = self.links[caller].first_callee.replace(id);
            }
        }
    }

    /// Folds each node whose name is small in the whole profile, with all that it calls.
    fn fold_below(&mut self, percent: f64) {
        let total = self.total();
        let is_below = |part: i64, whole: i64| {
            part == 0 || (part.unsigned_abs() as f64) < percent * whole.unsigned_abs() as f64 / 100.0
        };
        let is_small =
            |part: Amount| is_below(part.input, total.input) && is_below(part.baseline, total.baseline);
        let by_name = self.cost_by_name(&self.outermost());

        let mut targets: Table<StackId, StackId> = Table::default();
        for (id, node) in self.tree().nodes.iter() {
            let folds = self.tree().name(id).kind != NameKind::Broken
                && is_small(by_name[node.frame].inclusive.amount)
                && is_small(self.inclusive[id].amount);
            let folded_caller = node.caller.filter(|&caller| folds || targets[caller] != caller);
            targets.push(folded_caller.map_or(id, |caller| targets[caller]));
        }
        for place in self.shaping.places.rows_mut().iter_mut().flatten() {
            let node = targets[place.node];
            *place = Place { node, folded: place.folded || node != place.node };
        }
        // Moving the nodes' sums is much cheaper than another pass over the samples.
        for (node, &target) in targets.iter().filter(|&(node, &target)| node != target) {
            let moved = std::mem::take(&mut self.own[node]).tally;
            self.own[target].tally.add(moved);
            self.own[target].folded.add(moved.amount);
        }
        self.sum_and_link();
    }
}
