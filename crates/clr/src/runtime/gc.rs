//! The steps of a garbage collection.

use std::ops::Range;

use perfbridge_trace::CollectionKind;
use rustc_hash::FxHashMap;

use crate::Event;
use crate::bytes::Reader;

/// What sets a collection off, by number.
pub(crate) const GC_REASONS: &[&str] = &[
    "AllocSmall",
    "Induced",
    "LowMemory",
    "Empty",
    "AllocLarge",
    "OutOfSpaceSOH",
    "OutOfSpaceLOH",
    "InducedNotForced",
    "Internal",
    "InducedLowMemory",
    "InducedCompacting",
    "LowMemoryHost",
    "PMFullGC",
    "LowMemoryHostBlocking",
    "BgcTuningSOH",
    "BgcTuningLOH",
    "BgcStepping",
    "InducedAggressive",
];

/// One step of a garbage collection, in the order in which they come. Sizes are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GcEvent {
    /// The thread begins to stop all others.
    Suspend {
        /// Whether for the GC, as opposed to the sampler or a debugger.
        for_gc: bool,
    },
    /// A collection starts.
    Start {
        /// Its place among the process's collections.
        number: u32,
        /// The oldest generation that it collects.
        generation: u32,
        /// The runtime's number for what set it off.
        reason: u32,
        /// Whether the program runs meanwhile.
        kind: CollectionKind,
    },
    /// One heap's part in the running collection. A server GC has many heaps.
    HeapHistory {
        /// Its size before the collection.
        size_before: u64,
    },
    /// A collection ends.
    End {
        /// Its place among the process's collections.
        number: u32,
    },
    /// The result of the collection that has just ended.
    HeapStats {
        /// Generations 0 to 2, the large-object heap and the pinned-object heap.
        sizes: [u64; 5],
        /// What survived in each.
        promoted: [u64; 5],
    },
    /// The thread that stopped all others has let them go.
    Resumed,
}

impl GcEvent {
    pub(super) fn read(event: &Event<'_>) -> Option<Self> {
        let payload = &mut Reader::new(event.payload);
        Some(match event.metadata.id {
            9 => Self::Suspend { for_gc: matches!(payload.u16()?, 1 | 6) },
            1 => Self::Start {
                number: payload.u32()?,
                generation: payload.u32()?,
                reason: payload.u32()?,
                kind: match payload.u32()? {
                    1 => CollectionKind::Background,
                    2 => CollectionKind::Foreground,
                    _ => CollectionKind::Blocking,
                },
            },
            204 if event.metadata.version >= 3 => Self::heap_history(payload, event.pointer_size)?,
            2 => Self::End { number: payload.u32()? },
            4 => Self::heap_stats(payload)?,
            3 => Self::Resumed,
            _ => return None,
        })
    }

    /// Each generation has ten pointer-sized values, of which the first is its size before.
    fn heap_history(payload: &mut Reader<'_>, pointer_size: u8) -> Option<Self> {
        let generations = payload.skip(2 + 7 * usize::from(pointer_size) + 24)?.u32()?;
        let sizes = payload.pointers(pointer_size).step_by(10).take(generations as usize);
        Some(Self::HeapHistory { size_before: sizes.fold(0, u64::saturating_add) })
    }

    fn heap_stats(payload: &mut Reader<'_>) -> Option<Self> {
        let (mut sizes, mut promoted) = ([0; 5], [0; 5]);
        for generation in 0..4 {
            (sizes[generation], promoted[generation]) = (payload.u64()?, payload.u64()?);
        }
        // .NET 5 added the pinned-object heap at the end.
        if payload.skip(30).is_some() {
            (sizes[4], promoted[4]) = (payload.u64().unwrap_or(0), payload.u64().unwrap_or(0));
        }
        Some(Self::HeapStats { sizes, promoted })
    }
}

/// Pairs the two ends of each pause. One thread writes both, so they come in order.
#[derive(Debug, Default)]
pub(crate) struct Pauses {
    begun: FxHashMap<u64, u64>,
}

impl Pauses {
    /// The pause for the GC that `step` ends.
    pub(crate) fn observe(&mut self, event: &Event<'_>, step: GcEvent) -> Option<Range<u64>> {
        match step {
            GcEvent::Suspend { for_gc: true } => _ = self.begun.insert(event.thread, event.time),
            GcEvent::Suspend { for_gc: false } => _ = self.begun.remove(&event.thread),
            GcEvent::Resumed => {
                return self.begun.remove(&event.thread).map(|start| start..event.time.max(start));
            }
            _ => {}
        }
        None
    }
}
