//! How well each stack was walked and named.

use perfbridge_trace::{NameKind, StackId, Table};

use crate::Subject;

/// What one of the subject's stacks holds.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Content {
    pub(crate) frames: u32,
    pub(crate) unnamed_frames: u32,
    pub(crate) is_broken: bool,
    pub(crate) ends_unnamed: bool,
}

impl Subject<'_> {
    /// The same for every query, so it is found once.
    pub(crate) fn contents(&self) -> &Table<StackId, Content> {
        self.contents.get_or_init(|| contents(self))
    }
}

fn contents(subject: &Subject<'_>) -> Table<StackId, Content> {
    let kinds: Table<_, NameKind> = subject.names.rows().iter().map(|name| name.kind).collect();
    let mut contents: Table<StackId, Content> = Vec::with_capacity(subject.stacks.len()).into();
    for stack in subject.stacks.rows() {
        let mut content = stack.caller.map(|caller| contents[caller]).unwrap_or_default();
        let kind = kinds[stack.frame];
        content.is_broken |= kind == NameKind::Broken;
        if matches!(kind, NameKind::Function | NameKind::Unknown | NameKind::Stub) {
            content.ends_unnamed = kind == NameKind::Unknown;
            content.frames += 1;
            content.unnamed_frames += u32::from(content.ends_unnamed);
        }
        contents.push(content);
    }
    contents
}
