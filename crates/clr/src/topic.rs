//! What to ask a runtime for.

use std::fmt;
use std::str::FromStr;

use crate::Provider;

/// Something that a runtime can report. Its text is the value of `--runtime-events`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub enum Topic {
    /// Garbage collections.
    Gc,
    /// Compilations.
    Jit,
    /// An allocation every 100 KB, with its stack.
    Alloc,
    /// Thrown exceptions, with their stacks.
    Exceptions,
    /// Waits for managed locks, with their stacks.
    Contention,
    /// The runtime's and ASP.NET Core's `EventCounters`, once a second.
    Counters,
    /// The managed stack of every thread, about once a millisecond.
    ThreadSamples,
    /// The start and the end of each ASP.NET Core request.
    Requests,
}

/// One provider in a request for a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Subscription {
    /// Its name.
    pub provider: &'static str,
    /// The groups of events to write.
    pub keywords: u64,
    /// 4 is informational, 5 verbose.
    pub level: u32,
    /// `key=value` pairs, separated by `;`.
    pub arguments: &'static str,
}

pub(crate) const HOSTING: &str = "Microsoft.AspNetCore.Hosting";

impl Subscription {
    /// The default for a provider. With fewer, an `EventSource` drops even some events that have no keyword.
    pub const ALL_KEYWORDS: u64 = u64::MAX;

    /// What [`ManagedCode`](crate::ManagedCode) needs: assemblies, methods and IL maps.
    pub const CODE: Self = Self::runtime(0x2_0018, 5);

    const fn new(provider: &'static str, keywords: u64, level: u32) -> Self {
        Self { provider, keywords, level, arguments: "" }
    }

    const fn runtime(keywords: u64, level: u32) -> Self {
        const RUNTIME: &Provider = &Provider::Runtime;
        Self::new(RUNTIME.name(), keywords, level)
    }

    /// Counters are written at every level, so the lowest keeps the provider's other events off.
    const fn counters(provider: &'static str) -> Self {
        Self { arguments: "EventCounterIntervalSec=1", ..Self::new(provider, 0, 1) }
    }

    /// One subscription for each provider, since a session takes only one.
    ///
    /// A provider has one level for all its keywords: with [`Self::CODE`], [`Topic::Gc`] becomes as costly as
    /// [`Topic::Alloc`]. Keep the two in separate sessions to avoid that.
    pub fn merge(subscriptions: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut merged = Vec::<Self>::new();
        for next in subscriptions {
            match merged.iter_mut().find(|known| known.provider == next.provider) {
                Some(known) => {
                    known.keywords |= next.keywords;
                    known.level = known.level.max(next.level);
                    known.arguments = known.arguments.max(next.arguments);
                }
                None => merged.push(next),
            }
        }
        merged
    }
}

/// The spelling in `DOTNET_EventPipeConfig`.
impl fmt::Display for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{:x}:{}", self.provider, self.keywords, self.level)?;
        if self.arguments.is_empty() { Ok(()) } else { write!(f, ":{}", self.arguments) }
    }
}

impl Topic {
    /// Every topic.
    pub const ALL: [Self; 8] = [
        Self::Gc,
        Self::Jit,
        Self::Alloc,
        Self::Exceptions,
        Self::Contention,
        Self::Counters,
        Self::ThreadSamples,
        Self::Requests,
    ];

    /// Its name on a command line.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Gc => "gc",
            Self::Jit => "jit",
            Self::Alloc => "alloc",
            Self::Exceptions => "exceptions",
            Self::Contention => "contention",
            Self::Counters => "counters",
            Self::ThreadSamples => "thread-samples",
            Self::Requests => "requests",
        }
    }

    /// Whether its events are of little use without their stacks.
    pub fn needs_stacks(self) -> bool {
        matches!(self, Self::Alloc | Self::Exceptions | Self::Contention | Self::ThreadSamples)
    }

    /// What a session must ask for.
    pub fn subscriptions(self) -> Vec<Subscription> {
        const SAMPLER: &Provider = &Provider::SampleProfiler;
        match self {
            Self::Gc => vec![Subscription::runtime(0x1, 4)],
            Self::Jit => vec![Subscription::runtime(0x18, 5)],
            Self::Alloc => vec![Subscription::runtime(0x1, 5)],
            Self::Exceptions => vec![Subscription::runtime(0x8000, 2)],
            Self::Contention => vec![Subscription::runtime(0x4000, 4)],
            Self::Counters => {
                vec![Subscription::counters("System.Runtime"), Subscription::counters(HOSTING)]
            }
            Self::ThreadSamples => vec![Subscription::new(SAMPLER.name(), 0, 5)],
            // The second makes an activity id follow each request from thread to thread.
            Self::Requests => vec![
                Subscription::new(HOSTING, Subscription::ALL_KEYWORDS, 4),
                Subscription::new("System.Threading.Tasks.TplEventSource", 0x80, 4),
            ],
        }
    }
}

impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for Topic {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        (Self::ALL.into_iter().find(|topic| topic.as_str().eq_ignore_ascii_case(name.trim())))
            .ok_or_else(|| format!("expected one of {}", Self::ALL.map(Self::as_str).join(", ")))
    }
}
