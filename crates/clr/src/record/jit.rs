//! Pairs the start of each compilation with the load of its result.

use std::ops::Range;

use perfbridge_trace::{MarkerKind, Tier};
use rustc_hash::FxHashMap;

use crate::code::Assemblies;
use crate::{ClrEvent, Event};

#[derive(Debug, Default)]
pub(super) struct Compilations {
    /// By thread and method, since one compilation can set off another. Holds the time and the IL's size.
    started: FxHashMap<(u64, u64), (u64, u32)>,
    done: Vec<Compilation>,
    /// They may not be named until the closing rundown.
    assemblies: Assemblies,
}

#[derive(Debug)]
struct Compilation {
    span: Range<u64>,
    thread: u64,
    module: u64,
    function: String,
    tier: Option<Tier>,
    il_size: Option<u32>,
    code_size: u32,
}

impl Compilations {
    pub(super) fn observe(&mut self, event: &Event<'_>, clr: &ClrEvent<'_>) {
        match *clr {
            ClrEvent::JitStart { method, il_size } => {
                self.started.insert((event.thread, method), (event.time, il_size));
            }
            ClrEvent::MethodLoad(method) if method.is_jitted() => {
                let (start, il_size) = self.started.remove(&(event.thread, method.id)).unzip();
                self.done.push(Compilation {
                    span: start.unwrap_or(event.time)..event.time,
                    thread: event.thread,
                    module: method.module,
                    function: method.name.to_string(),
                    tier: method.tier(),
                    il_size,
                    code_size: method.size,
                });
            }
            _ => self.assemblies.observe(event.time, clr),
        }
    }

    /// The span, the thread and the description of each.
    pub(super) fn finish(self) -> impl Iterator<Item = (Range<u64>, u64, MarkerKind)> {
        self.done.into_iter().map(move |done| {
            let Compilation { span, thread, module, function, tier, il_size, code_size } = done;
            let method = match self.assemblies.name(module, span.end) {
                Some(assembly) => format!("{assembly}!{function}"),
                None => function,
            };
            (span, thread, MarkerKind::Jit { method, tier, il_size, code_size })
        })
    }
}
