//! Stacks as `outer;inner` paths, in the order of their names.

use std::io;

use perfbridge_trace::terminal::printable;
use perfbridge_trace::{Id, NameId, NamedStacks, StackId, Table};

use super::{HASH, SEMICOLON};
use crate::limits::LINE_LENGTH;
use crate::write::totals::{NO_STACK, slot};

pub(crate) struct Lines<'a> {
    stacks: &'a NamedStacks,
    pub(crate) names: Table<NameId, String>,
}

impl<'a> Lines<'a> {
    /// `adjust` has the last word on each name.
    pub(crate) fn new(stacks: &'a NamedStacks, adjust: impl Fn(String) -> String) -> Self {
        let names = stacks.names.rows().iter().map(|name| {
            let text = printable(&name.text).replace(';', SEMICOLON);
            adjust(match text.strip_prefix('#') {
                Some(rest) => format!("{HASH}{rest}"),
                None if text.trim().is_empty() => "?".to_owned(),
                None => text,
            })
        });
        Self { stacks, names: names.collect() }
    }

    /// Visits the path of each stack whose weight is not zero.
    pub(crate) fn each<W: Default + PartialEq>(
        &self,
        weight: impl Fn(Option<StackId>) -> W,
        mut visit: impl FnMut(&str, W) -> io::Result<()>,
    ) -> io::Result<()> {
        if weight(None) != W::default() {
            visit(NO_STACK, weight(None))?;
        }
        let tree = self.tree();
        let mut path = String::new();
        // A stack still to visit, and the length of its caller's path.
        let mut pending: Vec<_> = tree.first_callee[0].map(|root| (root, 0)).into_iter().collect();
        while let Some((stack, prefix)) = pending.pop() {
            path.truncate(prefix);
            path.push_str(&self.names[self.stacks.stacks[stack].frame]);
            if path.len() > LINE_LENGTH {
                let most = LINE_LENGTH >> 20;
                return Err(io::Error::other(format!(
                    "the names of one stack are longer than {most} MiB; write .perfView.xml.zip, which has each name once"
                )));
            }
            let own = weight(Some(stack));
            if own != W::default() {
                visit(&path, own)?;
            }
            path.push(';');
            pending.extend(tree.next_sibling[stack.index()].map(|sibling| (sibling, prefix)));
            pending.extend(tree.first_callee[slot(Some(stack))].map(|callee| (callee, path.len())));
        }
        Ok(())
    }

    /// Sorts the names, which are few, and then threads the stacks onto lists name by name.
    fn tree(&self) -> Tree {
        let nodes = &self.stacks.stacks;
        let mut last_with_name: Table<NameId, Option<StackId>> = vec![None; self.names.len()].into();
        // Links the stacks of one name, until each is overwritten with its sibling.
        let mut next: Vec<_> =
            nodes.iter().map(|(id, node)| last_with_name[node.frame].replace(id)).collect();

        let mut names: Vec<_> = self.names.iter().collect();
        names.sort_unstable_by_key(|&(id, text)| (text, id));
        let mut first_callee = vec![None; nodes.len() + 1];
        for &(name, _) in names.iter().rev() {
            let mut at = last_with_name[name];
            while let Some(stack) = at {
                let sibling = first_callee[slot(nodes[stack].caller)].replace(stack);
                at = std::mem::replace(&mut next[stack.index()], sibling);
            }
        }
        Tree { first_callee, next_sibling: next }
    }
}

struct Tree {
    first_callee: Vec<Option<StackId>>,
    next_sibling: Vec<Option<StackId>>,
}
