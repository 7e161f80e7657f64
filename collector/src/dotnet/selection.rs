//! Which events are wanted of a runtime.

use std::fmt;
use std::str::FromStr;

use perfbridge_clr::{Subscription, Topic};
use serde::{Deserialize, Serialize};

const LEVELS: [&str; 6] = ["LogAlways", "Critical", "Error", "Warning", "Informational", "Verbose"];

/// Topics, which become views and markers, and providers, whose events are only kept.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Selection {
    pub(crate) topics: Vec<Topic>,
    pub(crate) providers: Vec<Provider>,
}

/// One provider of events in a request. Its text is `NAME:KEYWORDS:LEVEL:ARGUMENTS`, as the runtime spells it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Provider {
    pub(crate) name: String,
    pub(crate) keywords: u64,
    pub(crate) level: u32,
    pub(crate) arguments: String,
}

impl Selection {
    pub(crate) fn is_empty(&self) -> bool {
        self.topics.is_empty() && self.providers.is_empty()
    }

    pub(crate) fn without(mut self, other: &Self) -> Self {
        self.topics.retain(|topic| !other.topics.contains(topic));
        self.providers.retain(|provider| !other.providers.contains(provider));
        self
    }

    /// PerfView shows the stack of any event, so those that the user named get theirs.
    pub(crate) fn needs_stacks(&self) -> bool {
        !self.providers.is_empty() || self.topics.iter().any(|topic| topic.needs_stacks())
    }

    /// What a session must ask for: each provider once, since the runtime heeds only one mention.
    pub(crate) fn merged(&self) -> Vec<Provider> {
        let of_topics = self.topics.iter().flat_map(|topic| topic.subscriptions()).map(Provider::from);
        let mut merged = Vec::<Provider>::new();
        for next in of_topics.chain(self.providers.iter().cloned()) {
            match merged.iter_mut().find(|known| known.name.eq_ignore_ascii_case(&next.name)) {
                Some(known) => known.widen(next),
                None => merged.push(next),
            }
        }
        merged
    }
}

impl Provider {
    fn widen(&mut self, other: Self) {
        self.keywords |= other.keywords;
        self.level = self.level.max(other.level);
        if !other.arguments.is_empty() {
            self.arguments = other.arguments;
        }
    }
}

impl From<Subscription> for Provider {
    fn from(Subscription { provider, keywords, level, arguments }: Subscription) -> Self {
        Self { name: provider.to_owned(), keywords, level, arguments: arguments.to_owned() }
    }
}

impl FromStr for Provider {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut parts = text.splitn(4, ':').map(str::trim);
        let mut next = || parts.next().filter(|part| !part.is_empty());
        let name = next().ok_or("expected a provider's name, such as System.Net.Http")?.to_owned();
        let keywords = match next() {
            None | Some("*") => Subscription::ALL_KEYWORDS,
            Some(hex) => u64::from_str_radix(hex.to_ascii_lowercase().trim_start_matches("0x"), 16)
                .map_err(|_| "expected keywords in hex, such as 0x8001")?,
        };
        let level = next().unwrap_or("5");
        let level = (0..).zip(LEVELS).find_map(|(number, word)| {
            (level.parse() == Ok(number) || level.eq_ignore_ascii_case(word)).then_some(number)
        });
        let level = level.ok_or("expected a level from 0 to 5, or a name such as Informational")?;
        Ok(Self { name, keywords, level, arguments: next().unwrap_or_default().to_owned() })
    }
}

impl fmt::Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{:x}:{}", self.name, self.keywords, self.level)?;
        if self.arguments.is_empty() { Ok(()) } else { write!(f, ":{}", self.arguments) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_provider_reads_as_dotnet_trace_spells_it() {
        for (text, whole) in [
            ("Shop", "Shop:ffffffffffffffff:5"),
            ("Shop:0X8001", "Shop:8001:5"),
            (" Shop :: warning", "Shop:ffffffffffffffff:3"),
            ("Shop:0:1:Filter=a:b", "Shop:0:1:Filter=a:b"),
        ] {
            assert_eq!(text.parse::<Provider>().unwrap().to_string(), whole);
        }
        assert!(["", ":1", "Shop:gc", "Shop:1:6"].iter().all(|text| text.parse::<Provider>().is_err()));
    }

    #[test]
    fn a_provider_that_a_topic_needs_too_is_asked_for_once() {
        let providers = vec!["microsoft-windows-dotnetruntime:4000:2".parse().unwrap()];
        let merged = Selection { topics: vec![Topic::Gc], providers }.merged();
        assert_eq!(merged, ["Microsoft-Windows-DotNETRuntime:4001:4".parse().unwrap()]);
    }
}
