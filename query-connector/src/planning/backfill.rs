//! A pass that mends a range of rows, and leaves the rest and the mark as they are.

use connector_core::{Error, ErrorKind, Result};

use super::checksums::Seen;
use super::pass_plan::{Baseline, Outcome, PassPlan, Read, Removal};
use super::state::State;
use super::table_schema::TableSchema;

impl PassPlan {
    /// Turns the plan of an ordinary pass into that of a backfill.
    pub(super) fn narrow(&mut self, schema: &TableSchema) -> Result<()> {
        let run_first = "Run once without --resync, which looks at every row";
        let (fault, help) = match self.baseline {
            _ if self.prior.is_none() => ("it has not been loaded yet", run_first),
            Baseline::Replacement => {
                ("it has no key and no cursor, so it is only ever replaced whole", run_first)
            }
            _ if self.must_commit => (
                "its columns, settings or `url` have changed, or its last run was cut off",
                run_first,
            ),
            Baseline::Table | Baseline::Digest if !self.keeps_checksums => {
                self.read = Read::Range;
                self.removal = Removal::Never;
                self.guards.max_deletes = None;
                self.guards.doubts.clear();
                return Ok(());
            }
            _ => (
                "there is no lasting digest of what it was sent",
                "Set `checkpoint.path` to a folder that lasts, and run once with --resync alone",
            ),
        };
        let message = format!("{}: a part of it cannot be resynced, since {fault}", schema.name);
        Err(Error::new(ErrorKind::Conflict, "CANNOT_BACKFILL", message).with_help(help))
    }

    pub(super) fn conclude_backfill(&self, outcome: Outcome) -> Option<State> {
        if !outcome.has_sent {
            return None;
        }
        // The destination may no longer hold the recent rows as the last pass saw them.
        Some(State { recent: Seen::default(), digest: outcome.digest, ..self.prior.clone()? })
    }
}
