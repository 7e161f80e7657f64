//! Groups, folds and filters stacks as PerfView does. Patterns run once for each name, and the rest once for
//! each distinct stack.

mod group;
mod my_code;
mod pattern;
mod source_names;

use perfbridge_trace::{Interner, Name, NameId, NameKind, StackId, Stacks, Table};

use self::group::Grouping;
pub use self::group::PRESETS;
pub use self::pattern::Pattern;
pub use self::pattern::Unmatched;
pub(crate) use self::source_names::{is_state_machine, name_in_source};
use crate::{Error, Field, Shape, Subject};

/// Each has a bit in the state of a stack.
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

    pub(crate) fn name(&self, node: StackId) -> &Name {
        &self.names[self.nodes[node].frame]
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
        for (id, stack) in subject.stacks.iter().rev() {
            if let Some(caller) = stack.caller.filter(|_| needed[id]) {
                needed[caller] = true;
            }
        }

        let start = State { place: Place { node: Tree::root(), folded: false }, group: None, included: 0 };
        let mut fates: Table<NameId, Option<Fate>> = vec![None; subject.names.len()].into();
        let mut states: Table<StackId, Option<State>> = Vec::with_capacity(subject.stacks.len()).into();
        for (id, stack) in subject.stacks.iter() {
            let state = needed[id].then(|| {
                let fate = fates[stack.frame].get_or_insert_with(|| shaper.fate(&subject.names[stack.frame]));
                shaper.call(stack.caller.map_or(Some(start), |caller| states[caller])?, fate)
            });
            states.push(state.flatten());
        }

        let all_included = |state: &State| state.included.count_ones() as usize == shaper.include.len();
        let place = |state: Option<State>| Some(state.filter(all_included)?.place);
        Ok(Self {
            places: states.iter().map(|(id, &state)| place(state.filter(|_| sampled[id]))).collect(),
            frameless: place(Some(start)),
            unmatched: shaper.unmatched(),
            tree: shaper.tree,
        })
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
    /// A bit for each include pattern that has matched.
    included: u64,
}

struct Shaper {
    grouping: Grouping,
    fold: Vec<Pattern>,
    include: Vec<Pattern>,
    exclude: Vec<Pattern>,
    recursion: Recursion,
    tree: Tree,
}

impl Shaper {
    fn new(shape: &Shape, subject: &Subject<'_>, recursion: Recursion) -> Result<Self, Error> {
        let include = Pattern::list(Field::Include, &shape.include)?;
        if include.len() > MAX_INCLUDE_PATTERNS {
            let reason = format!("a list may hold at most {MAX_INCLUDE_PATTERNS} patterns");
            return Err(Error::Pattern { field: Field::Include, pattern: shape.include.clone(), reason });
        }
        let mut tree = Tree { names: Interner::default(), nodes: Stacks::default() };
        let root = tree.names.intern(Name { text: "ROOT".into(), kind: NameKind::Capture });
        tree.nodes.call(None, root);
        Ok(Self {
            grouping: Grouping::new(&shape.group, subject)?,
            fold: Pattern::list(Field::Fold, &shape.fold)?,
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
                let text = format!("{} <<{}>>", names[group].text, original.text);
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
        Some(State { place, group, included: caller.included | included })
    }

    fn unmatched(&self) -> Vec<Unmatched> {
        let others = [&self.fold, &self.include, &self.exclude].into_iter().flatten();
        self.grouping.unmatched().chain(others.filter_map(Pattern::unmatched)).collect()
    }
}
