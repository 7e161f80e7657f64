//! The cost of each name, wherever it occurs.

use perfbridge_trace::{Id, NameId, StackId, Table};

use crate::cost::{Amount, Cost};
use crate::shaping::{Pattern, Tree};
use crate::when::Slot;
use crate::{Column, Error, Field, Order, Profile, Row};

/// A profile's names, in some order. A name that recurs in a stack counts that stack once.
#[derive(Clone, Debug)]
pub struct ByName {
    outermost: Table<StackId, bool>,
    costs: Table<NameId, Cost>,
    listed: Vec<NameId>,
    order: Option<Order>,
}

impl ByName {
    /// Every name that a sample passes through. `ROOT` is one only if it has a cost of its own.
    pub fn new(profile: &Profile<'_>, order: Order) -> Self {
        let outermost = profile.outermost();
        let costs = profile.cost_by_name(&outermost);
        let root = profile.tree().nodes[Tree::root()].frame;
        let is_listed = |&(name, cost): &(NameId, &Cost)| {
            !cost.inclusive.is_empty() && (name != root || cost.exclusive != Amount::default())
        };
        let listed = costs.iter().filter(is_listed).map(|(name, _)| name).collect();
        let mut by_name = Self { outermost, costs, listed, order: None };
        by_name.sort(profile, order);
        by_name
    }

    /// Puts the names in another order.
    pub fn sort(&mut self, profile: &Profile<'_>, order: Order) {
        if self.order.replace(order) == Some(order) {
            return;
        }
        let entry = |name| (&*profile.tree().names[name].text, &self.costs[name]);
        self.listed.sort_unstable_by(|&a, &b| order.compare(profile.scale, entry(a), entry(b)));
    }

    /// The names, in order.
    pub fn names(&self) -> &[NameId] {
        &self.listed
    }

    /// The name that is exactly `pattern`, or else all that match it, the heaviest first. Never empty.
    pub fn find(&self, profile: &Profile<'_>, pattern: &str) -> Result<Vec<NameId>, Error> {
        let mut found: Vec<_> =
            self.listed.iter().copied().filter(|&name| profile.text(name) == pattern).collect();
        if found.is_empty() {
            found = self.matching(profile, pattern)?;
        }
        let entry = |name| (profile.text(name), &self.costs[name]);
        found.sort_by(|&a, &b| Order::from(Column::Inclusive).compare(profile.scale, entry(a), entry(b)));
        if found.is_empty() { Err(Error::NoSuchName(pattern.into())) } else { Ok(found) }
    }

    /// The names that match `pattern`, in order.
    pub fn matching(&self, profile: &Profile<'_>, pattern: &str) -> Result<Vec<NameId>, Error> {
        let mut pattern = Pattern::new(Field::Name, pattern)?;
        Ok(self.listed.iter().copied().filter(|&name| pattern.matches(profile.text(name))).collect())
    }

    /// The rows of `names`. It takes a pass over the samples, however few they are.
    pub fn rows(&self, profile: &Profile<'_>, names: &[NameId]) -> Vec<Row> {
        let mut row_of: Table<NameId, Option<u32>> = vec![None; self.costs.len()].into();
        for (row, &name) in (0..).zip(names) {
            row_of[name] = Some(row);
        }
        let mut slots = Vec::new();
        let mut slot_of: Table<StackId, Option<u32>> = Vec::with_capacity(self.outermost.len()).into();
        for (id, node) in profile.tree().nodes.iter() {
            let parent = node.caller.and_then(|caller| slot_of[caller]);
            let own = row_of[node.frame].filter(|_| self.outermost[id]).map(|row| {
                slots.push(Slot { parent, row });
                slots.len() as u32 - 1
            });
            slot_of.push(own.or(parent));
        }
        let whens = profile.when(&slot_of, &slots, names.len());
        names.iter().zip(whens).map(|(&name, when)| Row { when, ..self.row(profile, name) }).collect()
    }

    /// The row of `name`, without its histogram.
    pub(crate) fn row(&self, profile: &Profile<'_>, name: NameId) -> Row {
        profile.row(name, &self.costs[name])
    }
}

impl Profile<'_> {
    /// The text of one of this profile's names.
    pub fn text(&self, name: NameId) -> &str {
        &self.tree().names[name].text
    }

    /// The cost of the samples that pass through any of `names`, in percent of the total.
    pub fn percent_through(&self, names: &[NameId]) -> f64 {
        let mut is_named: Table<NameId, bool> = vec![false; self.tree().names.len()].into();
        names.iter().for_each(|&name| is_named[name] = true);
        let mut sum = Amount::default();
        let mut pending = vec![Tree::root()];
        while let Some(node) = pending.pop() {
            if is_named[self.tree().nodes[node].frame] {
                sum.add(self.inclusive[node].amount);
            } else {
                pending.extend(self.callees(node));
            }
        }
        self.percent(sum)
    }

    /// In a comparison, the row whose exclusive cost grew most. It has no histogram.
    pub fn most_grown(&self) -> Option<Row> {
        let costs = self.cost_by_name(&self.outermost());
        let growth = |cost: &Cost| cost.exclusive.net(self.scale);
        let (name, cost) = costs.iter().max_by(|a, b| growth(a.1).total_cmp(&growth(b.1)))?;
        (growth(cost) > 0.0).then(|| self.row(name, cost))
    }

    /// Whether each node is the first of its name on its stack.
    pub(crate) fn outermost(&self) -> Table<StackId, bool> {
        let nodes = &self.tree().nodes;
        let mut outermost: Table<StackId, bool> = vec![false; nodes.len()].into();
        let mut on_stack = vec![false; self.tree().names.len()];
        outermost[Tree::root()] = true;
        let mut path = vec![(Tree::root(), self.callees(Tree::root()))];
        while let Some((node, callees)) = path.last_mut() {
            if let Some(callee) = callees.next() {
                outermost[callee] = !std::mem::replace(&mut on_stack[nodes[callee].frame.index()], true);
                path.push((callee, self.callees(callee)));
            } else {
                on_stack[nodes[*node].frame.index()] &= !outermost[*node];
                path.pop();
            }
        }
        outermost
    }

    pub(crate) fn cost_by_name(&self, outermost: &Table<StackId, bool>) -> Table<NameId, Cost> {
        let mut costs: Table<NameId, Cost> = vec![Cost::default(); self.tree().names.len()].into();
        for (id, node) in self.tree().nodes.iter() {
            let cost = &mut costs[node.frame];
            cost.add_own(&self.own[id]);
            if outermost[id] {
                cost.inclusive.add(self.inclusive[id]);
            }
        }
        costs
    }
}
