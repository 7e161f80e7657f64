//! Opens a sampler's events: one of each kind, on each CPU, for whatever is observed.

use std::process::{Child, Command};

use anyhow::{Context, Result};
use nix::errno::Errno;
use rustc_hash::FxHashSet;

use super::strain::Gauge;
use super::{CPU_VIEW, Sampler, Scope, Source, attributes, refusal};
use crate::machine::proc;
use crate::sys::{Attributes, Observed, PerfEvent};

/// Which events to open.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Opening {
    All,
    /// The kernel starts them when the thread or its child runs another program.
    AllFromExec,
    SwitchStacks,
}

impl Sampler {
    /// Opens events for `scope`, which stay off until [`enable`](Self::enable).
    pub(crate) fn observe(&mut self, scope: &Scope) -> Result<()> {
        self.open_for(Opening::All, scope)
    }

    pub(super) fn open_for(&mut self, opening: Opening, scope: &Scope) -> Result<()> {
        match if self.widened.is_some() { &Scope::Everything } else { scope } {
            Scope::Everything => self.open(opening, Observed::Everyone).map_err(refusal::explain),
            Scope::Cgroup(cgroup) => {
                self.open(opening, Observed::Cgroup(cgroup.descriptor())).map_err(refusal::explain_for_cgroup)
            }
            Scope::Processes(pids) => pids.iter().try_for_each(|&pid| {
                self.observe_process(opening, pid)
                    .map_err(refusal::explain)
                    .with_context(|| format!("cannot sample process {pid}"))
            }),
        }
    }

    /// A new thread inherits its creator's events, but only if they were open by then: so list the threads
    /// until none is new. One that gets events both ways is sorted out by [`Duplicates`](super::Duplicates).
    fn observe_process(&mut self, opening: Opening, pid: u32) -> Result<(), Errno> {
        const MAX_ROUNDS: usize = 5;
        let mut seen = FxHashSet::default();
        for _ in 0..MAX_ROUNDS {
            let new: Vec<u32> = proc::threads(pid).into_iter().filter(|&tid| seen.insert(tid)).collect();
            if new.is_empty() {
                break;
            }
            for tid in new {
                match self.open(opening, Observed::Thread(tid)) {
                    Ok(()) | Err(Errno::ESRCH) => {}
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(())
    }

    /// Starts `command`, sampled from its first instruction.
    ///
    /// It inherits events from a thread made for the purpose, and the kernel switches them on at `exec`. So it
    /// never waits for the collector, and no other child of the collector is sampled.
    pub(crate) fn launch(&mut self, command: &mut Command) -> Result<std::io::Result<Child>> {
        let spawn = || {
            self.open(
                Opening::AllFromExec,
                Observed::Thread(nix::unistd::gettid().as_raw().cast_unsigned()),
            )?;
            Ok(command.spawn())
        };
        let result = std::thread::scope(|scope| scope.spawn(spawn).join());
        result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map_err(refusal::explain)
    }

    fn open(&mut self, opening: Opening, observed: Observed) -> Result<(), Errno> {
        let (abilities, is_fallback, is_widened) =
            (self.abilities, self.has_fallen_back, self.widened.is_some());
        if matches!(observed, Observed::Thread(_)) && self.strain.is_none() {
            self.gauge.get_or_insert_with(|| Gauge::new(self.plan.period, self.ring_owners.len()));
        }
        let stack_size = if is_fallback { 0 } else { self.plan.stack_size };
        let open = |mut attributes: Attributes, cpu| {
            attributes.set_inherit(matches!(observed, Observed::Thread(_)).into());
            attributes.set_enable_on_exec((opening == Opening::AllFromExec).into());
            PerfEvent::open(attributes, observed, cpu)
        };
        for (place, &(cpu, ref owner)) in self.ring_owners.iter().enumerate() {
            let clock = (CPU_VIEW, attributes::cpu_clock(self.plan, observed, stack_size, abilities));
            let counted = self.counted.iter().map(|counted| counted.attributes(stack_size, abilities));
            let all = [clock].into_iter().chain((1 + u64::from(self.plan.thread_time)..).zip(counted));
            for (view, attributes) in all.filter(|_| opening != Opening::SwitchStacks) {
                let event = match open(attributes, cpu) {
                    // A processor with two kinds of core may count on only one of them.
                    Err(Errno::ENOENT) if view != CPU_VIEW => continue,
                    event => event?,
                };
                event.write_to(owner)?;
                self.sources.insert(event.id()?, Source { cpu, view, is_fallback, is_widened });
                self.events.push(event);
            }
            if let Some(stacks) = &mut self.switch_stacks {
                stacks.add(open(stacks.attributes(stack_size, abilities), cpu)?, place)?;
            }
        }
        Ok(())
    }
}
