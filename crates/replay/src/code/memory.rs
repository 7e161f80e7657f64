//! The code source that reads a .NET runtime's memory.

use std::ops::Range;

use perfbridge_clr::memory::{AttachError, Code, Refusal, Runtime};

use super::attachment::Attachment;
use super::collectible::{Collectible, Observation};
use super::method_list::MethodList;
use super::scan_schedule::{PAUSE_PER_PASS, ScanSchedule};
use super::untracked::Untracked;
use super::watch_list::WatchList;
use super::{ALWAYS, CodeSource, Listed, Load, LoadedCode, PromptDeadline, Withdrawal, rules};

const SECOND: u64 = 1_000_000_000;

/// A method that is gone is remembered this long, for samples that are walked late.
pub(super) const DEPARTED_RETENTION: u64 = 10 * SECOND;

/// How often the files of assemblies that are no longer needed are closed.
const RELEASE_INTERVAL: u64 = 5 * SECOND;

/// An emitted assembly may gain its metadata later.
const METADATA_RETRY_INTERVAL: u64 = SECOND;

/// A block of code outside the runtime's ranges is forgotten once it has not been sampled for this long.
const UNTRACKED_RETENTION: u64 = 600 * SECOND;

/// After a sample in a method that was too new, samples are wanted promptly for this long.
const PROMPT_PERIOD: u64 = SECOND;

/// A listing adds at most this many permanent methods at a time, which takes about 30 ms.
const LISTED_PER_CALL: usize = 4000;

/// Names one process's JIT code from its memory.
pub struct MemorySource {
    attachment: Attachment,
    clock: Box<dyn Fn() -> u64 + Send>,
    collectible: Collectible,
    untracked: Untracked,
    watched: WatchList,
    listing: Option<MethodList>,
    schedule: Schedule,
    prompt: PromptDeadline,
}

/// When each periodic job is next due.
#[derive(Default)]
struct Schedule {
    scan: ScanSchedule,
    confirmation: u64,
    release: u64,
}

impl MemorySource {
    /// `attach` is tried until the runtime has started. `clock` is that of the records. `prompt` is extended while
    /// methods are freed so soon that they can be named only if their samples come without delay.
    pub fn new(
        attach: impl FnMut() -> Result<Runtime, AttachError> + Send + 'static,
        clock: Box<dyn Fn() -> u64 + Send>,
        prompt: PromptDeadline,
    ) -> Self {
        let (collectible, untracked, watched, schedule) = Default::default();
        let attachment = Attachment::new(Box::new(attach));
        Self { attachment, clock, collectible, untracked, watched, listing: None, schedule, prompt }
    }

    /// Why it will never name code, if so. After a wrong layout it stays in doubt until this call, so that
    /// no sample is walked before the caller has chosen what is to follow.
    pub fn acknowledge_failure(&mut self) -> Option<AttachError> {
        self.attachment.acknowledge_failure()
    }

    /// Does what is due. It reads collectible methods before their samples, without which they get no name.
    pub fn poll(&mut self) {
        let now = (self.clock)();
        if self.status().is_ok() && self.schedule.scan.is_due(now) {
            let found = self.scan_collectible(now);
            self.schedule.scan.record(now..(self.clock)(), found);
        }
        // Its snapshot also frees a buffer that is no longer needed.
        self.read_watched(now);
        if let Ok(runtime) = &mut self.attachment.runtime
            && now >= self.schedule.release
        {
            self.schedule.release = now + RELEASE_INTERVAL;
            runtime.release_unused();
            self.untracked.forget_before(now.saturating_sub(UNTRACKED_RETENTION));
        }
    }

    /// The names given to samples that have turned out to be uncertain since the last call.
    pub fn take_withdrawals(&mut self) -> Vec<Withdrawal> {
        std::mem::take(&mut self.collectible.withdrawals)
    }

    /// Goes on with a listing of every method. The last call leaves nothing out, however long that takes.
    pub fn list(&mut self, is_last: bool) -> Vec<Listed> {
        let began = (self.clock)();
        let (Ok(()), Ok(runtime)) = (self.status(), &mut self.attachment.runtime) else { return Vec::new() };
        let (mut snapshot, listing) = (runtime.snapshot(), self.listing.get_or_insert_with(MethodList::new));
        let Ok(heaps) = snapshot.heaps() else { return Vec::new() };
        let mut limit = if is_last { usize::MAX } else { LISTED_PER_CALL };
        for heap in heaps.iter().filter(|heap| !heap.is_collectible) {
            limit -= listing.add_permanent(&mut snapshot, heap, limit, is_last);
        }
        if is_last || began >= self.schedule.confirmation {
            let start = (self.clock)();
            listing.confirm_collectible(&mut snapshot, &heaps, began, &self.clock);
            self.schedule.confirmation = start + ((self.clock)() - start) * PAUSE_PER_PASS;
        }
        std::mem::take(&mut listing.entries)
    }

    /// Has [`list`](Self::list) begin again with the first method.
    pub fn restart_listing(&mut self) {
        (self.listing, self.schedule.confirmation) = (None, 0);
    }

    /// Whether it can name code, or else why not.
    fn status(&mut self) -> Result<(), AttachError> {
        self.attachment.status((self.clock)())
    }

    /// Says how many methods were new. Those already known are read again only when they are sampled.
    fn scan_collectible(&mut self, began: u64) -> usize {
        let Ok(runtime) = &mut self.attachment.runtime else { return 0 };
        let mut snapshot = runtime.snapshot();
        let Ok(heaps) = snapshot.heaps() else { return 0 };
        let mut count = 0;
        for heap in heaps.iter().filter(|heap| heap.is_collectible) {
            let mut starts = snapshot.starts(heap, 0).unwrap_or_default();
            starts.retain(|&start| !self.collectible.mark(start));
            let mut found = Vec::new();
            snapshot.for_each_fingerprint(heap, &starts, &self.clock, |_, body, fingerprint, time| {
                self.collectible.observe(&body.range, fingerprint, began..time);
                self.collectible.mark(body.range.start);
                found.push(body.range.start);
            });
            self.watched.add_last(&found);
            count += found.len();
        }
        self.collectible.sweep(began.saturating_sub(DEPARTED_RETENTION));
        count
    }

    fn read_watched(&mut self, began: u64) {
        let Ok(runtime) = &mut self.attachment.runtime else { return };
        let mut snapshot = runtime.snapshot();
        for address in self.watched.take_due() {
            let found = match snapshot.code_at(address) {
                Ok(Code::Method(body)) => snapshot.fingerprint(&body).ok().zip(Some(body.range)),
                _ => None,
            };
            let has_changed = match found {
                Some((fingerprint, range)) => matches!(
                    self.collectible.observe(&range, fingerprint, began..(self.clock)()),
                    Observation::New | Observation::Doubtful
                ),
                None => self.collectible.observe_none(address),
            };
            if has_changed {
                // Methods come and go here, so the remaining reads are needed soon.
                self.prompt.extend_to(began + PROMPT_PERIOD);
            }
        }
    }

    /// A refusal comes with the start of the body, or else with `address`.
    fn read(&mut self, address: u64, time: u64) -> Result<Load, (u64, Refusal)> {
        let Ok(runtime) = &mut self.attachment.runtime else { return Err((address, Refusal::Unreadable)) };
        let (mut snapshot, began) = runtime.snapshot_after(time, &self.clock);
        let at_address = |times, code| Load { range: address..address.saturating_add(1), times, code };
        // If another method has come since, the fingerprint will differ. So the index of code need not be read.
        let known = self.collectible.start_of(address).and_then(|start| snapshot.body_at(start));
        let code = match known.filter(|body| body.range.contains(&address)) {
            Some(body) => Code::Method(body),
            None => snapshot.code_at(address).map_err(|refusal| (address, refusal))?,
        };
        let body = match code {
            Code::Method(body) => body,
            Code::Stub => return Ok(at_address(ALWAYS, LoadedCode::Stub)),
            Code::Freed => return Ok(self.freed(address, time..began)),
            Code::Untracked => {
                if self.collectible.times(address).is_some() {
                    self.collectible.observe_none(address);
                }
                let block = Untracked::block_of(address);
                if let Some(hash) = snapshot.hash_at(block) {
                    // In a process that frees no code, no method can have been here before.
                    let since = if self.collectible.has_freed_any() { (self.clock)() } else { 0 };
                    self.untracked.observe(block, hash, since, began);
                }
                return Ok(self
                    .no_method(address, time)
                    .unwrap_or(at_address(time..began, LoadedCode::Untracked)));
            }
            Code::Precompiled(range) => {
                let image = snapshot.unpacked_image(range.clone());
                let (image, bundle) =
                    image.ok_or((range.start, Refusal::Inconsistent("a range of code is no image")))?;
                return Ok(Load { range, times: ALWAYS, code: LoadedCode::Image(Box::new(image), bundle) });
            }
        };

        let method = match snapshot.describe(&body) {
            Ok(method) => Box::new(method),
            Err(_) if body.is_collectible => return Ok(self.freed(address, time..began)),
            Err(Refusal::NoMetadata) => {
                return Ok(at_address(time..began + METADATA_RETRY_INTERVAL, LoadedCode::UnconfirmedMethod));
            }
            Err(refusal) => return Err((body.range.start, refusal)),
        };
        let mut times = ALWAYS;
        if body.is_collectible {
            self.collectible.observe(&body.range, method.fingerprint, began..(self.clock)());
            if !self.collectible.is_proven(body.range.start) {
                self.watched.add(body.range.start);
            }
            match self.collectible.times(address).filter(|times| times.contains(&time)) {
                Some(confirmed) => times = confirmed,
                None => return Ok(self.unconfirmed(address, time..began)),
            }
        }
        self.attachment.named += 1;
        Ok(Load { range: body.range, times, code: LoadedCode::Method(method, body.funclets) })
    }

    fn no_method(&self, address: u64, time: u64) -> Option<Load> {
        let times = self.untracked.times(address).filter(|times| times.contains(&time))?;
        let is_near_code = self.attachment.runtime.as_ref().ok()?.is_near_code(address);
        Some(Load {
            range: address..address.saturating_add(1),
            times,
            code: LoadedCode::NoMethod { is_near_code },
        })
    }

    fn freed(&mut self, address: u64, times: Range<u64>) -> Load {
        self.collectible.observe_none(address);
        self.unconfirmed(address, times)
    }

    fn unconfirmed(&mut self, address: u64, times: Range<u64>) -> Load {
        self.prompt.extend_to(times.end + PROMPT_PERIOD);
        self.schedule.scan.bring_forward();
        Load { range: address..address.saturating_add(1), times, code: LoadedCode::UnconfirmedMethod }
    }
}

impl CodeSource for MemorySource {
    /// Only collectible methods are read again and again.
    fn prefetch(&mut self, addresses: &mut dyn Iterator<Item = u64>, time: u64) {
        let mut starts = Vec::from_iter(addresses.filter_map(|address| self.collectible.start_of(address)));
        starts.dedup();
        if let Ok(runtime) = &mut self.attachment.runtime
            && starts.len() > 1
        {
            runtime.snapshot_after(time, &self.clock).0.prefetch(&starts, rules::FIRST_READ_SIZE);
        }
    }

    fn find(&mut self, address: u64, time: u64) -> Option<Load> {
        self.status().ok()?;
        if let Some(known) = self.no_method(address, time) {
            return Some(known);
        }
        // A method that was first found after the sample cannot be confirmed for it by any later read.
        if let Some(times) = self.collectible.times(address).filter(|times| time < times.start) {
            return Some(self.unconfirmed(address, time..times.start));
        }
        // The runtime may have been changing its index of code, which a wrong layout would not explain. So it gets a new snapshot.
        let found = self.read(address, time).or_else(|_| {
            _ = self.attachment.runtime.as_mut().map(Runtime::snapshot);
            self.read(address, time)
        });
        found.inspect_err(|&refusal| self.attachment.count_refusal(refusal, (self.clock)())).ok()
    }

    fn is_in_doubt(&self) -> bool {
        self.attachment.is_in_doubt
    }

    fn read_code(&mut self, address: u64, size: usize, time: u64) -> Option<Vec<u8>> {
        self.attachment.runtime.as_mut().ok()?.snapshot_after(time, &self.clock).0.code(address, size)
    }
}
