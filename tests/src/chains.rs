//! The call chains that the sample apps are known to have, to tell a whole stack from one that lost a frame.

use crate::Stack;

/// The steps of `Shop mix`.
pub const MIX_STEPS: [&str; 7] =
    ["Serialize", "Compress", "Query", "Match", "Encrypt", "Validate", "Allocate"];

/// The steps of a request to `Store`.
pub const STORE_STEPS: [&str; 2] = ["Search", "Render"];

const SHOP_ROOT: &str = "Program.Main Program.Run Program.Repeat";

const SHOP_WORK: [&str; 8] = [
    "System.Text.Json",
    "System.Text.RegularExpressions",
    "System.Linq",
    "System.IO.Compression",
    "System.Security",
    "libz.",
    "libcrypto.",
    "Shares.Spin",
];
const STORE_WORK: [&str; 2] = ["System.Text.Json", "System.Linq"];

/// The ways in which one app's own methods call each other.
#[derive(Debug)]
pub struct Chains {
    /// What the app's frames start with.
    prefix: &'static str,
    /// How many frames of each chain may call the framework themselves.
    root_length: usize,
    chains: Vec<Vec<String>>,
    /// Parts of the names of code that only the chains' last methods call.
    work: &'static [&'static str],
}

impl Chains {
    /// For a workload of `Shop`: each chain is the methods below its loop, separated by spaces.
    pub fn of_shop(chains: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self::new("Shop!Shop.", SHOP_ROOT, chains, &SHOP_WORK)
    }

    /// For `Shop mix`.
    pub fn of_mix() -> Self {
        Self::of_shop(MIX_STEPS.map(|step| format!("Checkout.Round Checkout.{step} Checkout.{step}Orders")))
    }

    /// For `Store`.
    pub fn of_store() -> Self {
        Self::new(
            "Store!Store.Catalog.",
            "Answer",
            STORE_STEPS.map(|step| format!("{step} {step}Products")),
            &STORE_WORK,
        )
    }

    fn new(
        prefix: &'static str,
        root: &str,
        chains: impl IntoIterator<Item = impl AsRef<str>>,
        work: &'static [&'static str],
    ) -> Self {
        let words = |below: &str| root.split(' ').chain(below.split(' ')).map(str::to_owned).collect();
        let chains = chains.into_iter().map(|below| words(below.as_ref())).collect();
        Self { prefix, root_length: root.split(' ').count(), chains, work }
    }

    /// Whether the stack reaches its thread's root, and the app's frames in it follow a chain without a gap.
    pub fn hold(&self, stack: &Stack) -> bool {
        let is_clock = |name: &&String| name.contains("CpuClock.") || name.contains(".ThreadTime(");
        let names: Vec<_> = stack.names.iter().take_while(|name| !is_clock(name)).collect();
        let mut own: Vec<_> =
            names.iter().filter_map(|name| name.strip_prefix(self.prefix)?.split('(').next()).collect();
        // An exception handler repeats its method's name.
        own.dedup();
        // Only a chain's last method calls the framework, so such a call from another means that one is missing.
        let mut below_own = names.iter().rev().take_while(|name| !name.starts_with(self.prefix));
        let calls_out = own.len() > self.root_length && below_own.any(|name| name.starts_with("System."))
            || names.iter().any(|name| self.work.iter().any(|work| name.contains(work)));
        let fits = |chain: &Vec<String>| {
            chain.iter().zip(&own).all(|(expected, found)| expected == found)
                && (own.len() >= chain.len() || !calls_out)
        };
        // A server's threads do much else, but Shop's first thread is always in `Main`.
        let lacks_main = own.is_empty() && self.chains[0][0] == "Program.Main";
        stack.is_whole() && !lacks_main && self.chains.iter().any(fits)
    }
}
