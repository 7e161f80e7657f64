//! Picks the right file among a finder's candidates, and remembers what was wrong with the others.

use perfbridge_trace::Module;

use crate::{Error, ModuleFinder, SharedFile, Wanted};

/// The search for one module's files.
pub(crate) struct Search<'a> {
    /// The module, with whatever its own file has added to its identity and version.
    pub(crate) module: Module,
    finder: &'a dyn ModuleFinder,
    first_refusal: Option<String>,
}

/// What was read from a file, and where the file came from.
pub(crate) struct Opened<T> {
    pub(crate) content: T,
    pub(crate) origin: String,
}

impl<'a> Search<'a> {
    pub(crate) fn new(module: &Module, finder: &'a dyn ModuleFinder) -> Self {
        Self { module: module.clone(), finder, first_refusal: None }
    }

    /// The first candidate that `open` accepts.
    pub(crate) fn first<T>(
        &mut self,
        wanted: &Wanted,
        mut open: impl FnMut(&SharedFile, &Module) -> Result<T, Error>,
    ) -> Option<Opened<T>> {
        for found in self.finder.find(&self.module, wanted) {
            match open(&found.file, &self.module) {
                Ok(content) => return Some(Opened { content, origin: found.origin }),
                Err(error) => {
                    _ = self.first_refusal.get_or_insert_with(|| format!("{}: {error}", found.origin))
                }
            }
        }
        None
    }

    /// Why there are no names: what was wrong with a candidate, if there was one.
    pub(crate) fn failure(&self, otherwise: &str) -> String {
        self.first_refusal.clone().unwrap_or_else(|| otherwise.to_owned())
    }

    pub(crate) fn learn_version(&mut self, version: Version) {
        self.module.version = self.module.version.take().or(version.number);
        self.module.commit = self.module.commit.take().or(version.commit);
    }
}

/// What a binary says of the source that it was built from.
#[derive(Default)]
pub(crate) struct Version {
    pub(crate) number: Option<String>,
    pub(crate) commit: Option<String>,
}

impl Version {
    /// Reads `8.0.15+HASH` or `8.0.1525 @Commit: HASH`.
    pub(crate) fn parse(text: &str) -> Self {
        let is_hash = |word: &&str| word.len() == 40 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
        let number = text.split(['+', ' ']).next().filter(|number| !number.is_empty() && *number != "N/A");
        Self {
            number: number.map(|number| number.replace(',', ".")),
            commit: text.split(['+', ' ', '.']).find(is_hash).map(str::to_owned),
        }
    }
}
