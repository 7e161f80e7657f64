//! One method's cost, by source line.

use std::ops::Range;

use perfbridge_trace::{
    Frame, FrameId, ModuleId, Naming, NamingOptions, Sample, SourceLine, StackId, Table, Trace, Unit,
    ViewKind,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::frame_name::Code;
use crate::shaping::{Pattern, is_state_machine, name_in_source};
use crate::{Error, Field, Query, Unmatched, comparison_key, pick_view};

/// The weight of the samples that have something on their stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LineCost {
    /// Those in which it is the leaf.
    pub exclusive: i64,
    /// All of them. Recursion counts once.
    pub inclusive: i64,
}

impl LineCost {
    fn add(&mut self, exclusive: i64, inclusive: i64) {
        self.exclusive = self.exclusive.saturating_add(exclusive);
        self.inclusive = self.inclusive.saturating_add(inclusive);
    }
}

/// Where in a method its cost is, over all its compilations and every place where it is inlined.
#[derive(Clone, Debug, PartialEq)]
pub struct MethodLines {
    /// Its whole name.
    pub method: String,
    /// The other names that fit as well, the heaviest first.
    pub others: Vec<String>,
    /// The modules that have its code.
    pub modules: Vec<ModuleId>,
    /// Whether any of its frames is an address, and not just a name that another tool gave.
    pub has_addresses: bool,
    /// What the weights count.
    pub unit: Unit,
    /// The weight of all selected samples.
    pub total: i64,
    /// The method's.
    pub cost: LineCost,
    /// The heaviest first. `None` stands for the addresses whose line is not known.
    pub lines: Vec<(Option<SourceLine>, LineCost)>,
    /// The query's patterns that did nothing.
    pub warnings: Vec<Unmatched>,
}

/// A frame's function, or one that is inlined there, which fits what was asked for.
#[derive(Clone, Copy)]
struct Site {
    method: usize,
    line: Option<SourceLine>,
    module: Option<ModuleId>,
    is_innermost: bool,
}

impl MethodLines {
    /// The method that is called `wanted`; else the heaviest whose name ends in it, as in `Total` or
    /// `Orders.Total`; else the heaviest that it matches as a pattern. `naming` and `query` only select samples.
    ///
    /// A generated method also goes by its name in the source, and a state machine comes before what starts it.
    pub fn new(
        trace: &Trace,
        view: Option<&ViewKind>,
        naming: NamingOptions,
        query: &Query,
        wanted: &str,
    ) -> Result<Self, Error> {
        let view = pick_view(trace, view)?;
        let (samples, warnings) = query.select(trace, view, naming)?;
        let calls = calls(trace, &samples);
        let (names, sites) = sites(trace, wanted, &calls)?;
        let mut methods = tally(&calls, &sites, |site| Some(site.method));
        methods.sort_by_key(|&(method, cost)| (std::cmp::Reverse(cost.inclusive), &names[method]));
        let &(method, cost) = methods.first().ok_or_else(|| Error::NoSuchName(wanted.into()))?;

        let mut lines = tally(&calls, &sites, |site| (site.method == method).then_some(site.line));
        lines.sort_by_key(|&(line, cost)| {
            (std::cmp::Reverse((cost.inclusive, cost.exclusive)), line.map(|line| (line.file, line.line)))
        });
        let own_sites = sites.rows().iter().flatten().filter(|site| site.method == method);
        let mut modules: Vec<_> = own_sites.filter_map(|site| site.module).collect();
        modules.sort_unstable();
        modules.dedup();
        let has_addresses = sites.iter().any(|(frame, sites)| {
            matches!(trace.frames[frame], Frame::Address { .. } | Frame::Jit { .. })
                && sites.iter().any(|site| site.method == method)
        });
        Ok(Self {
            method: names[method].clone(),
            others: methods[1..].iter().map(|&(other, _)| names[other].clone()).collect(),
            modules,
            has_addresses,
            unit: view.unit,
            total: samples.iter().fold(0, |total, sample| total.saturating_add(sample.weight)),
            cost,
            lines,
            warnings,
        })
    }

    /// Whether `name` is the method's whole name in some spelling, or the one that the `async` preset gives it.
    pub fn is_called(&self, name: &str) -> bool {
        let spellings = [&self.method, &name_in_source(Code::parse(&self.method))];
        spellings.map(|spelling| comparison_key(spelling)).contains(&comparison_key(name))
    }
}

/// A node of the trace's stacks that samples pass through.
struct Call {
    frame: FrameId,
    cost: LineCost,
    /// Its own position in depth-first order, and those of its callees.
    span: Range<u32>,
}

/// In depth-first order.
fn calls(trace: &Trace, samples: &[Sample]) -> Vec<Call> {
    let mut costs: Table<StackId, Option<LineCost>> = vec![None; trace.stacks.len()].into();
    for (stack, weight) in samples.iter().filter_map(|sample| Some((sample.stack?, sample.weight))) {
        costs[stack].get_or_insert_default().add(weight, weight);
    }
    for (id, node) in trace.stacks.iter().rev() {
        if let Some((caller, cost)) = node.caller.zip(costs[id]) {
            costs[caller].get_or_insert_default().add(0, cost.inclusive);
        }
    }
    let call = |(position, (node, end))| {
        Some(Call { cost: costs[node]?, frame: trace.stacks[node].frame, span: position..end })
    };
    (0..).zip(trace.stacks.depth_first()).filter_map(call).collect()
}

/// How well a name fits what was asked for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Pattern,
    /// By its ending, but it only starts a state machine, which has the lines.
    Starter,
    Ending,
    /// As a comparison matches it.
    Key,
    Whole,
}

type Sites = Table<FrameId, Vec<Site>>;

/// The names in `calls` that fit best, and the sites that have them.
fn sites(trace: &Trace, wanted: &str, calls: &[Call]) -> Result<(Vec<String>, Sites), Error> {
    let mut is_sampled: Table<FrameId, bool> = vec![false; trace.frames.len()].into();
    calls.iter().for_each(|call| is_sampled[call.frame] = true);

    // A whole name need not be a valid pattern.
    let mut pattern = Pattern::new(Field::Name, wanted);
    let key = comparison_key(wanted);
    let (mut names, mut indexes) = (Vec::new(), FxHashMap::default());
    let mut sites: Sites = vec![Vec::new(); trace.frames.len()].into();
    for (frame, _) in is_sampled.iter().filter(|&(_, &is_sampled)| is_sampled) {
        let (chain, depth) = (trace.symbols.locations(frame), trace.namings(frame).count());
        for (level, naming) in trace.namings(frame).enumerate() {
            let Naming::Function { module, function, .. } = naming else { continue };
            let method = *indexes.entry((module, function)).or_insert_with(|| {
                let name = naming.to_string();
                let fit = fit(&name, wanted, &key, pattern.as_mut().ok())?;
                names.push((name, fit));
                Some(names.len() - 1)
            });
            sites[frame].extend(method.map(|method| Site {
                method,
                line: chain.get(level).and_then(|location| location.source),
                module: chain.first().and_then(|location| location.assembly).or(trace.frame_module(frame)),
                is_innermost: level + 1 == depth,
            }));
        }
    }
    demote_starters(&mut names);
    let best = names.iter().map(|&(_, fit)| fit).max();
    if best.is_none() {
        let mut pattern = pattern?;
        let namings = calls.iter().flat_map(|call| trace.namings(call.frame));
        let mut unnamed = namings
            .filter(|naming| matches!(naming, Naming::Unknown { .. }))
            .map(|naming| naming.to_string());
        if let Some(name) = unnamed.find(|name| pattern.matches(name)) {
            return Err(Error::Unnamed(name));
        }
    }
    sites.rows_mut().iter_mut().for_each(|sites| sites.retain(|site| Some(names[site.method].1) == best));
    Ok((names.into_iter().map(|(name, _)| name).collect(), sites))
}

fn demote_starters(names: &mut [(String, Fit)]) {
    let codes = names.iter().filter(|(_, fit)| *fit == Fit::Ending).map(|(name, _)| Code::parse(name));
    let machines: FxHashSet<_> = codes.filter(|&code| is_state_machine(code)).map(name_in_source).collect();
    for (name, fit) in names {
        let code = Code::parse(name);
        if *fit == Fit::Ending && !is_state_machine(code) && machines.contains(&name_in_source(code)) {
            *fit = Fit::Starter;
        }
    }
}

fn fit(name: &str, wanted: &str, wanted_key: &str, pattern: Option<&mut Pattern>) -> Option<Fit> {
    let code = Code::parse(name);
    let bare = &name[..name.len() - code.function.len() + code.bare_function().len()];
    let is_ending = |text: &str| {
        let parts = text.len().checked_sub(wanted.len()).and_then(|start| text.split_at_checked(start));
        parts.is_some_and(|(before, ending)| {
            ending.eq_ignore_ascii_case(wanted)
                && (before.is_empty() || before.ends_with(['.', ':', '!', '+']))
        })
    };
    if name == wanted {
        Some(Fit::Whole)
    } else if comparison_key(name) == wanted_key {
        Some(Fit::Key)
    } else if is_ending(bare) || is_ending(name) || is_ending(&name_in_source(code)) {
        Some(Fit::Ending)
    } else {
        pattern?.matches(name).then_some(Fit::Pattern)
    }
}

/// The cost of each key that `key_of` gives for a site.
fn tally<K: Copy + Eq + std::hash::Hash>(
    calls: &[Call],
    sites: &Sites,
    key_of: impl Fn(&Site) -> Option<K>,
) -> Vec<(K, LineCost)> {
    // With each cost, the position at which its last outermost call ends.
    let mut costs = FxHashMap::<K, (LineCost, u32)>::default();
    for call in calls {
        for (site, key) in sites[call.frame].iter().filter_map(|site| Some((site, key_of(site)?))) {
            let (cost, covered_until) = costs.entry(key).or_default();
            let exclusive = if site.is_innermost { call.cost.exclusive } else { 0 };
            cost.add(exclusive, if call.span.start >= *covered_until { call.cost.inclusive } else { 0 });
            *covered_until = call.span.end.max(*covered_until);
        }
    }
    costs.into_iter().map(|(key, (cost, _))| (key, cost)).collect()
}
