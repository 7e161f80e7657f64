//! Groups, folds and filters stacks as PerfView does. Patterns run once for each name, and the rest once for
//! each distinct stack.

mod group;
mod my_code;
mod pattern;
mod source_names;

use perfbridge_trace::{Id, Interner, Name, NameId, NameKind, StackId, Stacks, Table};

use self::group::Grouping;
pub use self::group::PRESETS;
pub use self::pattern::Pattern;
pub use self::pattern::Unmatched;
pub(crate) use self::source_names::{is_state_machine, name_in_source};
use crate::{Error, Field, Shape, Subject};

/// Each has a bit in a `u64`.
const MAX_INCLUDE_PATTERNS: usize = u64::BITS as usize;

/// What becomes of a frame that calls itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Recursion {
    Keep,
    Merge,
}

/// The shaped stacks, all under one root.
#[derive(Debug)]
pub(crate) struct Tree {
    pub(crate) names: Interner<NameId, Name>,
    pub(crate) nodes: Stacks<NameId>,
}

impl Tree {
    pub(crate) fn root() -> StackId {
        StackId::from(0)
    }

    /// Whether each node is the first of its name on its stack.
    pub(crate) fn outermost(&self) -> Table<StackId, bool> {
        let mut outermost: Table<StackId, bool> = vec![false; self.nodes.len()].into();
        let mut covered_until: Table<NameId, u32> = vec![0; self.names.len()].into();
        for (position, (node, end)) in (0..).zip(self.nodes.depth_first()) {
            let until = &mut covered_until[self.nodes[node].frame];
            outermost[node] = position >= *until;
            *until = end.max(*until);
        }
        outermost
    }
}

/// Where the samples of one of the subject's stacks go.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    pub(crate) node: StackId,
    /// They ended in a frame that was folded away.
    pub(crate) folded: bool,
}

/// A subject's stacks, shaped.
#[derive(Debug)]
pub(crate) struct Shaping {
    pub(crate) tree: Tree,
    /// `None` where the samples are dropped.
    pub(crate) places: Table<StackId, Option<Place>>,
    /// The place of samples that have no stack at all.
    pub(crate) frameless: Option<Place>,
    pub(crate) unmatched: Vec<Unmatched>,
}

impl Shaping {
    /// Shapes those of the subject's stacks that are `sampled`, and drops the others.
    pub(crate) fn new(
        subject: &Subject<'_>,
        sampled: &Table<StackId, bool>,
        shape: &Shape,
        recursion: Recursion,
    ) -> Result<Self, Error> {
        let mut shaper = Shaper::new(shape, subject, recursion)?;
        let mut needed = sampled.clone();
        let mut occurs: Table<NameId, bool> = vec![false; subject.names.len()].into();
        for (id, stack) in subject.stacks.iter().rev() {
            occurs[stack.frame] |= needed[id];
            if let Some(caller) = stack.caller.filter(|_| needed[id]) {
                needed[caller] = true;
            }
        }
        let fate = |(id, name)| if occurs[id] { shaper.fate(name) } else { Fate::Excluded };
        let fates: Table<NameId, Fate> = subject.names.iter().map(fate).collect();

        let start = State { place: Place { node: Tree::root(), folded: false }, group: None };
        let mut places: Table<StackId, Option<Place>> = Vec::with_capacity(subject.stacks.len()).into();
        let mut groups: Table<StackId, Option<NameId>> = Vec::with_capacity(subject.stacks.len()).into();
        for (id, stack) in subject.stacks.iter() {
            let state_of = |caller| Some(State { place: places[caller]?, group: groups[caller] });
            let caller = stack.caller.map_or(Some(start), state_of).filter(|_| needed[id]);
            let state = caller.and_then(|caller| shaper.call(caller, &fates[stack.frame]));
            places.push(state.map(|state| state.place));
            groups.push(state.and_then(|state| state.group));
        }

        let all_included = |place: &Place| shaper.is_included(place.node);
        for (place, &is_sampled) in places.rows_mut().iter_mut().zip(sampled.rows()) {
            *place = place.filter(|place| is_sampled && all_included(place));
        }
        let frameless = Some(start.place).filter(all_included);
        Ok(Self { places, frameless, unmatched: shaper.unmatched(), tree: shaper.tree })
    }

    #[inline]
    pub(crate) fn place(&self, stack: Option<StackId>) -> Option<Place> {
        stack.map_or(self.frameless, |stack| self.places[stack])
    }
}

/// What the patterns make of one name.
#[derive(Clone, Copy, Debug)]
enum Fate {
    Excluded,
    /// It has no caller to go to when it is outermost, and then shows under its own name.
    Folded {
        name: NameId,
    },
    Shown {
        name: NameId,
        group: Option<NameId>,
        keeps_entry: bool,
        included: u64,
    },
}

/// How far the shaping of one stack has come.
#[derive(Clone, Copy, Debug)]
struct State {
    place: Place,
    /// The group of its innermost shown frame.
    group: Option<NameId>,
}

struct Shaper {
    grouping: Grouping,
    fold: Vec<Pattern>,
    include: Vec<Pattern>,
    exclude: Vec<Pattern>,
    recursion: Recursion,
    tree: Tree,
    /// For each node, a bit for each include pattern that matches on the way to it. Empty without such patterns.
    included: Table<StackId, u64>,
}

impl Shaper {
    fn new(shape: &Shape, subject: &Subject<'_>, recursion: Recursion) -> Result<Self, Error> {
        let include = Pattern::list(Field::Include, &shape.include)?;
        if include.len() > MAX_INCLUDE_PATTERNS {
            let reason = format!("a list may hold at most {MAX_INCLUDE_PATTERNS} patterns");
            return Err(Error::Pattern { field: Field::Include, pattern: shape.include.clone(), reason });
        }
        // A name may give both a group and an entry into it.
        let names = Interner::with_capacity(2 * subject.names.len());
        let mut tree = Tree { names, nodes: Stacks::sized_like(&subject.stacks) };
        let root = tree.names.intern(Name { text: "ROOT".into(), kind: NameKind::Capture });
        tree.nodes.call(None, root);
        Ok(Self {
            grouping: Grouping::new(&shape.group, subject)?,
            fold: Pattern::list(Field::Fold, &shape.fold)?,
            included: if include.is_empty() { Table::default() } else { vec![0].into() },
            include,
            exclude: Pattern::list(Field::Exclude, &shape.exclude)?,
            recursion,
            tree,
        })
    }

    /// Grouping comes first: the other patterns see only the name that it gives.
    fn fate(&mut self, original: &Name) -> Fate {
        let names = &mut self.tree.names;
        let (group, keeps_entry) = match self.grouping.group_of(original) {
            Some(group) => (Some(names.intern(group.name)), group.keeps_entry),
            None => (None, false),
        };
        let name = match group {
            Some(group) if keeps_entry => {
                let text = [&names[group].text, " <<", &original.text, ">>"].concat();
                names.intern(Name { text: text.into(), kind: NameKind::Label })
            }
            Some(group) => group,
            None => names.intern(original.clone()),
        };

        // Every pattern is tried, so that none is said to match nothing only because another came first.
        let text = &names[name].text;
        let any =
            |patterns: &mut [Pattern]| patterns.iter_mut().fold(false, |any, one| one.matches(text) | any);
        let (excluded, folded) = (any(&mut self.exclude), any(&mut self.fold));
        let included = self.include.iter_mut().fold(0, |bits, one| bits << 1 | u64::from(one.matches(text)));
        if excluded {
            Fate::Excluded
        } else if folded || self.grouping.folds(original) {
            Fate::Folded { name: names.intern(original.clone()) }
        } else {
            Fate::Shown { name, group, keeps_entry, included }
        }
    }

    /// The state after `caller` calls a frame, or `None` if the stack is excluded.
    #[inline]
    fn call(&mut self, caller: State, fate: &Fate) -> Option<State> {
        let node = caller.place.node;
        let (name, group, included) = match *fate {
            Fate::Excluded => return None,
            Fate::Folded { name } if node == Tree::root() => (name, None, 0),
            Fate::Folded { .. } => return Some(State { place: Place { node, folded: true }, ..caller }),
            Fate::Shown { name, group, keeps_entry, included } => {
                let repeats = self.recursion == Recursion::Merge && self.tree.nodes[node].frame == name;
                if repeats || (keeps_entry && group == caller.group) {
                    return Some(caller);
                }
                (name, group, included)
            }
        };
        let place = Place { node: self.tree.nodes.call(Some(node), name), folded: false };
        if place.node.index() == self.included.len() {
            self.included.push(self.included[node] | included);
        }
        Some(State { place, group })
    }

    fn is_included(&self, node: StackId) -> bool {
        self.included.get(node).is_none_or(|bits| bits.count_ones() as usize == self.include.len())
    }

    fn unmatched(&self) -> Vec<Unmatched> {
        let others = [&self.fold, &self.include, &self.exclude].into_iter().flatten();
        self.grouping.unmatched().chain(others.filter_map(Pattern::unmatched)).collect()
    }
}
