//! Joins the steps of garbage collections, which several threads write, into whole collections.

use std::ops::Range;

use perfbridge_trace::{Collection, CollectionKind};

use crate::runtime::{GC_REASONS, Pauses};
use crate::{Event, GcEvent};

#[derive(Debug, Default)]
pub(super) struct Collections {
    open_pauses: Pauses,
    pauses: Vec<Range<u64>>,
    steps: Vec<(u64, GcEvent)>,
}

pub(super) struct Timed {
    pub(super) span: Range<u64>,
    pub(super) collection: Collection,
}

impl Collections {
    pub(super) fn observe(&mut self, event: &Event<'_>, step: GcEvent) {
        self.pauses.extend(self.open_pauses.observe(event, step));
        if !matches!(step, GcEvent::Suspend { .. } | GcEvent::Resumed) {
            self.steps.push((event.time, step));
        }
    }

    /// Every collection whose start was seen.
    pub(super) fn finish(mut self) -> Vec<Timed> {
        self.steps.sort_by_key(|&(time, _)| time);
        self.pauses.sort_by_key(|pause| pause.end);
        let mut all = join(&self.steps);
        share_out(&self.pauses, &mut all);
        all
    }
}

/// At most one background collection runs at a time, and one blocking collection within it.
fn join(steps: &[(u64, GcEvent)]) -> Vec<Timed> {
    let mut all = Vec::<Timed>::new();
    let (mut background, mut blocking, mut ended) = (None, None, None::<usize>);
    for &(time, step) in steps {
        match step {
            // A trace with two sessions in it has each start twice.
            GcEvent::Start { number, .. }
                if all.last().is_some_and(|last| last.collection.number == number) => {}
            GcEvent::Start { number, generation, reason, kind } => {
                let reason = GC_REASONS.get(reason as usize).map_or(reason.to_string(), |&name| name.into());
                *(if kind == CollectionKind::Background { &mut background } else { &mut blocking }) =
                    Some(all.len());
                let collection = Collection { number, generation, reason, kind, ..Collection::default() };
                all.push(Timed { span: time..time, collection });
            }
            GcEvent::HeapHistory { size_before } => {
                // A server GC writes it just after the end of a background collection, and otherwise before.
                if let Some(index) = blocking.or(background).or(ended) {
                    let total = all[index].collection.size_before.get_or_insert(0);
                    *total = total.saturating_add(size_before);
                }
            }
            GcEvent::End { number } => {
                let is_it = |index: &mut usize| all[*index].collection.number == number;
                ended = blocking.take_if(is_it).or_else(|| background.take_if(is_it));
                if let Some(index) = ended {
                    all[index].span.end = time;
                }
            }
            GcEvent::HeapStats { sizes, promoted } => {
                if let Some(index) = ended {
                    all[index].collection.sizes_after = Some(sizes);
                    all[index].collection.promoted = Some(promoted.into_iter().fold(0, u64::saturating_add));
                }
            }
            GcEvent::Suspend { .. } | GcEvent::Resumed => {}
        }
    }
    all
}

/// A pause belongs to the collections that start in it, each up to the next one's start. One in which none
/// starts belongs to the background collection that is running.
fn share_out(pauses: &[Range<u64>], all: &mut [Timed]) {
    let (mut next, mut background, mut paused_until) = (0, None, 0);
    for pause in pauses {
        // A thread may ask for a pause while another's is still on.
        let mut from = pause.start.max(std::mem::replace(&mut paused_until, pause.end));
        let mut owner = None;
        while let Some(timed) = all.get(next).filter(|timed| timed.span.start <= pause.end) {
            let start = timed.span.start;
            if timed.collection.kind == CollectionKind::Background {
                background = Some(next);
            }
            if start >= from
                && let Some(previous) = owner.replace(next)
            {
                charge(&mut all[previous], std::mem::replace(&mut from, start)..start);
            }
            next += 1;
        }
        let is_running =
            |&index: &usize| all[index].collection.sizes_after.is_none() || from < all[index].span.end;
        if let Some(index) = owner.or(background.filter(is_running)) {
            charge(&mut all[index], from..pause.end);
        }
    }
    // Where the pause's own events are missing, the collection is still a lower bound for it.
    for Timed { span, collection } in all {
        if collection.pause == 0 && collection.kind != CollectionKind::Background {
            collection.pause = span.end - span.start;
        }
    }
}

fn charge(timed: &mut Timed, pause: Range<u64>) {
    timed.collection.pause += pause.end - pause.start;
    timed.span = timed.span.start.min(pause.start)..timed.span.end.max(pause.end);
}

#[cfg(test)]
mod tests {
    use CollectionKind::{Background, Blocking, Foreground};

    use super::*;

    #[test]
    fn a_background_collection_gets_only_its_own_pauses() {
        let start = |number, kind| GcEvent::Start { number, generation: 0, reason: 0, kind };
        let end = |number| GcEvent::End { number };
        let steps = vec![
            (12, start(1, Background)),
            (13, start(2, Blocking)),
            (19, end(2)),
            (41, start(3, Foreground)),
            (44, end(3)),
            (90, end(1)),
        ];
        let collections =
            Collections { steps, pauses: vec![10..20, 43..50, 40..45], ..Collections::default() };
        let found: Vec<_> =
            collections.finish().into_iter().map(|timed| (timed.span, timed.collection.pause)).collect();
        assert_eq!(found, [(10..90, 3 + 5), (13..20, 7), (40..45, 5)]);
    }
}
