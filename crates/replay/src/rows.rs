//! Rows of processes and threads that ended so long ago that new ones may take their places.

use perfbridge_trace::{Id, ProcessId, Table, ThreadId};

#[derive(Default)]
pub(crate) struct SpareRows {
    pub(crate) processes: Spare<ProcessId>,
    pub(crate) threads: Spare<ThreadId>,
}

pub(crate) struct Spare<I>(pub(crate) Vec<I>);

impl<I> Default for Spare<I> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<I: Id> Spare<I> {
    /// Puts `row` in a spare place, or else at the end.
    pub(crate) fn place<T>(&mut self, table: &mut Table<I, T>, row: T) -> I {
        let Some(id) = self.0.pop() else { return table.push(row) };
        table[id] = row;
        id
    }
}
