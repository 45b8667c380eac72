//! What a pass did, beyond the changes that the sink counts.

use std::sync::{Arc, Mutex, PoisonError};

/// The figures of a source's latest pass.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// Rows read from the database so far. Those that the table already holds may not be sent on.
    pub rows_read: u64,
    /// About how many rows the pass will read, when it reads the whole table.
    pub estimated_rows: Option<u64>,
    /// Keys that the source holds several rows of, so that only the latest was taken.
    pub repeated_keys: u64,
    /// Rows that the destination keeps although the source lacks them, as of the last sweep.
    pub kept: u64,
    /// For a table with no key and no cursor, the rows that this pass replaces.
    pub replaced: u64,
    /// The pass looks for what the cursor misses.
    pub swept: bool,
    /// The pass leaves no change unseen: it loads, it sweeps, or nothing was written since a sweep.
    pub checked_in_full: bool,
    /// The pass has come to its end. One that is stopped before that commits nothing.
    pub finished: bool,
}

/// A handle on a source's [`Report`], to read during a pass or after it.
#[derive(Clone, Debug, Default)]
pub struct Progress(Arc<Mutex<Report>>);

impl Progress {
    /// The figures now. They start again each time that the source is opened.
    pub fn report(&self) -> Report {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The figures, which are cleared: a pass that is stopped before it opens the source has none.
    pub fn take(&self) -> Report {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub(crate) fn update(&self, change: impl FnOnce(&mut Report)) {
        change(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner));
    }
}
