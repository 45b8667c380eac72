//! What a pass is to do, and the state that it leaves.

use std::time::Duration;

use connector_core::{Layout, Result};

use super::checksums::{Groups, Seen, Tally};
use super::column_changes::ColumnChanges;
use super::eras::{Difference, Era, Filler};
use super::guards::{Counts, Doubt, Guards};
use super::state::{State, Sweep};
use super::table_schema::TableSchema;
use crate::config::HardDeletes;
use crate::decoding::value::Value;

/// A sweep this quick is done in every pass.
const QUICK_SWEEP: Duration = Duration::from_secs(1);
/// A slower one takes one part in this many of the time.
pub(crate) const SWEEP_SHARE: u32 = 50;
/// If the sweep of a table with fewer rows than this took under [`HICCUP`], it still counts as quick:
/// a busy moment must not put off the next one.
const SMALL_TABLE: u64 = 100_000;
const HICCUP: Duration = Duration::from_secs(20);
/// A quiet table's position is renewed after this many transactions, long before their ids wrap.
const STALE_HORIZON: u64 = 1 << 27;

/// Which of the source's rows are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Read {
    /// None: nothing was committed to the database since the last sweep.
    Nothing,
    /// All, for a destination that has no rows to keep.
    Load,
    /// Those near the mark and above it.
    Window,
    /// Those, and the rows whose versions are newer than the last sweep.
    Written,
    /// All, to compare them with the destination.
    Everything,
    /// Those that the user has asked to backfill.
    Range,
}

/// What tells which rows the destination has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Baseline {
    /// The destination itself.
    Table,
    /// The digest of what it was sent.
    Digest,
    /// The position's checksums, which tell only groups of rows apart and show no delete.
    Checksums,
    /// A version 1 position's checksum of the latest rows. The older rows are taken as sent.
    Version1,
    /// One checksum of all rows, since any change replaces them all.
    Replacement,
}

/// When rows that the source lacks are deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Removal {
    Never,
    /// In this pass, if it sweeps.
    OnSweep,
    /// In this pass.
    Now,
}

#[derive(Clone, Debug)]
pub(crate) struct PassPlan {
    pub read: Read,
    pub baseline: Baseline,
    pub removal: Removal,
    pub guards: Guards,
    pub layout: Layout,
    /// The state that the pass goes on from; none if it starts over.
    pub prior: Option<State>,
    /// The state that it will leave, as far as that is known before it runs.
    pub next: State,
    /// Where a read by the cursor starts; none for the start of the table.
    pub floor: Option<Value>,
    pub changes: ColumnChanges,
    /// The digest's entries are of other columns, so they are matched by `changes` and written anew.
    pub rebases: bool,
    /// The user asked for a resync or a full refresh.
    pub is_requested: bool,
    /// Rows are sent even if the destination was sent them before.
    pub resends: bool,
    /// Rows that nobody wrote may land otherwise than before.
    pub is_redefined: bool,
    /// The table was last read from another server or file.
    pub has_new_address: bool,
    pub writes_digest: bool,
    pub keeps_checksums: bool,
    /// The position is stored even if the pass finds nothing.
    pub must_commit: bool,
}

/// What a pass came to.
#[derive(Clone, Default)]
pub(crate) struct Outcome {
    pub has_sent: bool,
    /// How long it took to find what to send.
    pub took: Duration,
    /// After a sweep, about how many rows the table has.
    pub rows: u64,
    /// See [`Counts::absent`].
    pub absent: Option<u64>,
    /// The rows that the next pass reads even if nothing changes.
    pub recent: Tally,
    /// After a read of every row, all of them. Otherwise, those that were sent.
    pub sent: Groups,
    pub digest: Option<String>,
}

/// The least time from one sweep to the next.
pub(super) fn sweep_interval(schema: &TableSchema, last: &Sweep) -> Duration {
    let took = Duration::from_millis(last.took_ms);
    match schema.settings.sweep_interval {
        _ if schema.cursor.is_none() => Duration::ZERO,
        Some(interval) => interval,
        None if took < QUICK_SWEEP => Duration::ZERO,
        None => took.saturating_mul(SWEEP_SHARE),
    }
}

impl PassPlan {
    /// Whether the pass finds what the cursor misses.
    pub fn sweeps(&self) -> bool {
        matches!(self.read, Read::Written | Read::Everything)
    }

    pub fn reads_all(&self) -> bool {
        matches!(self.read, Read::Load | Read::Everything)
    }

    /// Whether the pass deletes the rows that the source lacks.
    pub fn removes(&self) -> bool {
        match self.removal {
            Removal::Never => false,
            Removal::OnSweep => self.sweeps(),
            Removal::Now => true,
        }
    }

    /// Fails if the pass must not go on to send what it found.
    pub fn check(&self, counts: &Counts) -> Result<()> {
        self.guards.check(counts, self.removes())
    }

    /// For when a shortcut has turned out not to hold.
    pub fn compare_everything(&mut self) {
        if self.read != Read::Load {
            self.read = Read::Everything;
        }
    }

    /// `top` is the highest cursor that is not in the future. With none, the old mark stands.
    pub fn move_mark(&mut self, top: Option<Value>, schema: &TableSchema) {
        if let Some(top) = top {
            self.next.floor = top.back(schema.settings.lookback);
            self.next.mark = Some(top);
        }
    }

    /// Takes note that no cursor reaches `mark` any more.
    pub fn lose_mark(&mut self, mark: Value, schema: &TableSchema) -> Result<()> {
        self.compare_everything();
        if self.is_requested || self.removes() {
            return Ok(());
        }
        let doubt = Doubt::WentBack(mark);
        let identity = self.prior.as_ref().and_then(|prior| prior.identity.as_ref());
        if schema.is_made_anew(identity) {
            return Err(self.guards.refusal(self.guards.other_address().unwrap_or(&doubt), 0));
        }
        // Appending loses nothing, whatever the table has been through.
        if !schema.keys.is_empty() {
            self.guards.doubts.push(doubt);
        }
        Ok(())
    }

    /// Whether an era ends with this pass, and so needs its [`Era::top`].
    pub fn ends_era(&self) -> bool {
        self.is_redefined && self.next.eras.iter().any(|era| era.top.is_none())
    }

    pub fn set_era_top(&mut self, top: &Value) {
        for era in &mut self.next.eras {
            era.top.get_or_insert_with(|| top.clone());
        }
    }

    /// Gives one of [`ColumnChanges::constants`] its value.
    pub fn set_filler(&mut self, column: &str, filler: Filler) {
        let eras = self.next.eras.iter_mut().map(|era| &mut era.differences);
        for differences in eras.chain([&mut self.changes.differences]) {
            if let Some(Difference::Added(old) | Difference::Replaced(old)) =
                differences.get_mut(column)
            {
                *old = filler;
            }
        }
    }

    /// The eras that the destination's appended rows may be of, the newest first.
    pub fn eras(&self) -> Vec<Era> {
        let mut eras = vec![Era::default()];
        if self.baseline == Baseline::Table {
            eras.extend(self.next.eras.iter().rev().cloned());
        } else if !self.changes.differences.is_empty() {
            eras.push(Era { top: None, differences: self.changes.differences.clone() });
        }
        eras
    }

    /// Whether the rows that add up to `recent` are those that the last pass read.
    pub fn has_seen(&self, recent: &Seen) -> bool {
        !self.is_redefined && self.prior.as_ref().is_some_and(|prior| prior.recent.is_same(recent))
    }

    /// For a [`Baseline::Replacement`]: whether the table holds the rows that add up to `all`.
    pub fn holds(&self, all: &Seen) -> bool {
        let Some(prior) = &self.prior else { return false };
        let is_same_layout = match prior.definition {
            State::UNKNOWN_DEFINITION => self.changes == ColumnChanges::default(),
            definition => definition == self.next.definition,
        };
        !self.is_requested && is_same_layout && prior.recent.is_same(all)
    }

    /// The state to commit; none if the next pass does as well without it.
    pub fn conclude(&self, outcome: Outcome, schema: &TableSchema) -> Option<State> {
        if self.read == Read::Nothing {
            return None;
        }
        if self.read == Read::Range {
            return self.conclude_backfill(outcome);
        }
        let mut next = self.next.clone();
        if self.read != Read::Window {
            let is_small = outcome.rows < SMALL_TABLE && outcome.took < HICCUP;
            let took =
                if self.read == Read::Load || is_small { Duration::ZERO } else { outcome.took };
            let versions = schema.versions().cloned();
            next.sweep = Sweep { at: schema.now(), took_ms: took.as_millis() as u64, versions };
            next.storage = schema.table.storage.to_string();
            next.server_run = schema.table.server_run.clone();
        }
        if self.read == Read::Load || self.removes() {
            next.deleted_at = Some(schema.now());
            next.kept = 0;
        } else if !schema.keys.is_empty()
            && let Some(absent) = outcome.absent
        {
            next.kept = absent;
        }
        if next.kept == 0 && self.read != Read::Window {
            next.may_be_archive = false;
        }

        next.digest = outcome.digest;
        if self.keeps_checksums {
            next.recent = outcome.recent.detailed();
            let mut sent = outcome.sent;
            if !self.reads_all()
                && let Some(before) = &next.sent
            {
                sent.add_all(before);
            }
            next.sent = Some(sent);
        } else {
            // A pass by versions does not read the window. If it sends nothing, that is as it was.
            if self.read != Read::Written || outcome.has_sent {
                next.recent = outcome.recent.checksum();
            }
            next.sent = None;
        }

        let is_needed = match &self.prior {
            // Such a commit replaces the table, so it must not be made without the rows.
            _ if self.baseline == Baseline::Replacement => outcome.has_sent,
            Some(prior) => outcome.has_sent || self.must_commit || differs(prior, &next, schema),
            None => true,
        };
        if is_needed { Some(next) } else { None }
    }
}

/// Whether the next pass would go wrong, or do needless work, if it went on from `prior`.
fn differs(prior: &State, next: &State, schema: &TableSchema) -> bool {
    let timeless =
        |state: &State| State { sweep: Sweep::default(), deleted_at: None, ..state.clone() };
    let horizon = |state: &State| state.sweep.versions.as_ref().map(|versions| versions.horizon);
    let is_stale = match (horizon(prior), horizon(next)) {
        (Some(then), Some(now)) => now < then || now - then > STALE_HORIZON,
        (then, now) => then != now,
    };
    let sweeps_by_time =
        [prior, next].iter().any(|state| !sweep_interval(schema, &state.sweep).is_zero());
    let deletes_by_time =
        matches!(schema.settings.hard_deletes, HardDeletes::Every(time) if !time.is_zero());
    is_stale
        || timeless(prior) != timeless(next)
        || sweeps_by_time && prior.sweep != next.sweep
        || deletes_by_time && prior.deleted_at != next.deleted_at
}
