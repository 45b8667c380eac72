//! Makes the plan of a pass from its stored state, its table, its settings and its sink.

use arrow::datatypes::Schema;
use connector_core::{Error, ErrorKind, Result};

use super::column_changes::ColumnChanges;
use super::guards::Doubt;
use super::pass_plan::{Baseline, PassPlan, Read};
use super::refusals::{
    digest_replaced, refuse_derived_column, refuse_held_columns, refuse_kept_originals,
    refuse_likely_rename, refuse_other_settings, refuse_renamed_exclusion,
    refuse_renamed_expression, sent_rows_unknown, too_many_lost,
};
use super::state::{State, Stored};
use super::table_schema::TableSchema;
use super::version_1;
use crate::Start;
use crate::config::HardDeletes;
use crate::dialects::Dialect;

/// A digest's entry can be matched with at most this many of its columns unknown.
pub(crate) const MOST_LOST_COLUMNS: usize = 2;

pub(crate) struct Inputs<'a> {
    pub schema: &'a TableSchema,
    pub dialect: &'a dyn Dialect,
    pub stored: Option<Stored>,
    pub start: Start,
    pub memory: Memory<'a>,
    /// See [`Resume::is_adopted`](connector_core::Resume::is_adopted).
    pub is_adopted: bool,
    /// See [`Resume::can_replace`](connector_core::Resume::can_replace).
    pub can_replace: bool,
    /// See [`Resume::destination`](connector_core::Resume::destination).
    pub destination: Option<&'a str>,
}

/// What there is, besides the position, to tell what the destination holds.
#[derive(Clone, Debug)]
pub(crate) enum Memory<'a> {
    /// It can be read back, and has these columns.
    Table(&'a Schema),
    /// There is a folder for a digest.
    Folder(DigestFolder),
    Nothing,
}

#[derive(Clone, Debug)]
pub(crate) struct DigestFolder {
    pub place: String,
    pub is_durable: bool,
    /// The digest that the position names is there, whole.
    pub has_digest: bool,
    /// A pass that did not commit may have sent changes to some keys.
    pub was_interrupted: bool,
    /// A later pass has written a digest, and so may just have deleted this one.
    pub has_successor: bool,
}

pub(crate) fn plan(inputs: &Inputs<'_>) -> Result<PassPlan> {
    let Inputs { schema, start, .. } = *inputs;
    let table = inputs.table();
    let prior = inputs.prior()?;
    // A table that has rows and no position is taken over as version 1 would have left it.
    let known = match (&prior, table) {
        (Some(prior), _) => Some(prior.clone()),
        (None, Some(table)) if !table.fields().is_empty() && start != Start::FullRefresh => {
            let columns = version_1::columns(schema, Some(table));
            Some(State { columns, may_be_archive: true, ..State::default() })
        }
        (None, _) => None,
    };
    let mut changes = match &known {
        Some(known) => ColumnChanges::since(known, schema, table),
        None => ColumnChanges::default(),
    };
    if let Some(prior) = &prior {
        refuse_other_settings(prior, &changes, inputs)?;
        refuse_renamed_expression(prior, &changes, schema)?;
    }
    // What must not land stays out of a full refresh too, which has no prior state.
    if let Some(Stored::Current(last)) = &inputs.stored {
        refuse_renamed_exclusion(last, schema)?;
        refuse_likely_rename(last, inputs)?;
        refuse_derived_column(last, inputs)?;
        refuse_held_columns(last, schema)?;
    }

    let baseline = inputs.baseline(prior.as_ref())?;
    let guards = inputs.guards(prior.as_ref(), &changes, baseline);
    // Without its key, a new row could pass for an old one. So a changed key is compared as it is,
    // and the guard stops the pass if that fails.
    for doubt in &guards.doubts {
        if let Doubt::KeyRetyped(name) = doubt
            && schema.keys.is_empty()
        {
            changes.differences.remove(name);
        }
    }
    let next = inputs.next_state(known.as_ref(), &changes, baseline);
    let layout = inputs.layout(known.as_ref(), &changes, baseline);
    let is_redefined = known.as_ref().is_some_and(|known| {
        known.definition != next.definition
            || known.identity != next.identity
            || known.row_security != next.row_security
            || !layout.excluded().is_empty()
    });
    let rebases = baseline == Baseline::Digest
        && schema.keys.is_empty()
        && prior.as_ref().is_some_and(|prior| {
            changes.alter_hashes()
                || prior.identifying != next.identifying
                || start == Start::Resync
                    && schema.is_keyless_snapshot()
                    && !inputs.keeps_absent_rows()
        });
    if rebases && start == Start::Normal && changes.lost().len() > MOST_LOST_COLUMNS {
        return Err(too_many_lost(schema, &changes));
    }

    let mut resends = match start {
        Start::FullRefresh => !layout.replaces(),
        Start::Resync => matches!(baseline, Baseline::Checksums | Baseline::Version1),
        Start::Normal => false,
    };
    if let Some(Stored::Version1(stored)) = &inputs.stored
        && baseline == Baseline::Version1
        && !resends
        && !inputs.is_adopted
        && !stored.tells_what_was_sent(schema, inputs.dialect)
    {
        // A keyed row does no harm by coming again, but an appended one does.
        if schema.keys.is_empty() {
            return Err(sent_rows_unknown(schema));
        }
        resends = true;
    }

    let was_interrupted = baseline == Baseline::Digest
        && !schema.keys.is_empty()
        && inputs.folder().is_some_and(|folder| folder.was_interrupted)
        && !layout.replaces();
    let is_moved = prior.as_ref().is_some_and(|prior| prior.destination != next.destination);
    let has_new_address = prior.as_ref().is_some_and(|prior| inputs.old_address(prior).is_some());
    let must_compare = is_moved
        || has_new_address
        || is_redefined
        || rebases
        || was_interrupted
        || start != Start::Normal;
    let removal = inputs.removal(prior.as_ref(), baseline, must_compare);
    let read = match &prior {
        None if known.is_none() && !was_interrupted => Read::Load,
        Some(prior) if !must_compare => inputs.read(prior, baseline, removal),
        _ => Read::Everything,
    };
    let mut plan = PassPlan {
        read,
        baseline,
        removal,
        guards,
        prior,
        floor: next.floor.clone(),
        next,
        changes,
        rebases,
        is_requested: start != Start::Normal,
        resends,
        is_redefined,
        has_new_address,
        writes_digest: baseline != Baseline::Replacement && inputs.folder().is_some(),
        keeps_checksums: baseline == Baseline::Checksums
            || baseline != Baseline::Replacement && !inputs.is_memory_durable(),
        must_commit: must_compare,
        layout,
    };
    refuse_kept_originals(&plan, inputs)?;
    if schema.settings.range.is_some() {
        plan.narrow(schema)?;
    }
    Ok(plan)
}

impl Inputs<'_> {
    pub(super) fn table(&self) -> Option<&Schema> {
        if let Memory::Table(table) = self.memory { Some(table) } else { None }
    }

    fn folder(&self) -> Option<&DigestFolder> {
        if let Memory::Folder(folder) = &self.memory { Some(folder) } else { None }
    }

    pub(super) fn is_memory_durable(&self) -> bool {
        self.table().is_some() || self.folder().is_some_and(|folder| folder.is_durable)
    }

    pub(super) fn can_replace(&self) -> bool {
        self.can_replace || self.table().is_some()
    }

    pub(super) fn keeps_absent_rows(&self) -> bool {
        matches!(
            self.schema.settings.hard_deletes,
            HardDeletes::Keep | HardDeletes::KeepUnlessAsked
        )
    }

    /// Where the table was last read, if that is not where it is read now.
    pub(super) fn old_address<'a>(&self, prior: &'a State) -> Option<&'a str> {
        prior.address.as_deref().filter(|was| *was != self.dialect.address())
    }

    /// The stored state, unless the pass starts over.
    fn prior(&self) -> Result<Option<State>> {
        let schema = self.schema;
        let prior = match self.stored.clone() {
            Some(Stored::Current(state)) => *state,
            Some(Stored::Version1(state)) => state.upgrade(schema, self.table()),
            None => return Ok(None),
        };
        if let Some((was, is)) = prior.destination.as_deref().zip(self.destination)
            && was != is
            && !self.is_adopted
        {
            if self.start != Start::Normal {
                return Ok(None);
            }
            let message =
                format!("{}: its rows have gone to {was}, and now go to {is}", schema.name);
            return Err(Error::new(ErrorKind::Conflict, "DESTINATION_CHANGED", message).with_help(
                "If this is a second pipeline, give it a `name` of its own. Otherwise run once with --full-refresh to send every row to the new place, or with --adopt if it has the earlier rows",
            ));
        }
        if self.start != Start::FullRefresh {
            return Ok(Some(prior));
        }
        // A sink that cannot be emptied still has to be told of the keys that are gone.
        let knows_keys = !self.can_replace()
            && self.folder().is_some_and(|folder| folder.has_digest)
            && !prior.keys.is_empty()
            && prior.keys == schema.key_names();
        Ok(if knows_keys { Some(prior) } else { None })
    }

    fn baseline(&self, prior: Option<&State>) -> Result<Baseline> {
        if self.schema.is_keyless_snapshot() && self.can_replace() && !self.keeps_absent_rows() {
            return Ok(Baseline::Replacement);
        }
        if self.table().is_some() {
            return Ok(Baseline::Table);
        }
        if prior.is_some() && matches!(self.stored, Some(Stored::Version1(_))) {
            return Ok(Baseline::Version1);
        }
        let has_digest = self.folder().is_some_and(|folder| folder.has_digest);
        match prior {
            None if self.folder().is_some() => Ok(Baseline::Digest),
            Some(_) if has_digest => Ok(Baseline::Digest),
            Some(prior) if prior.sent.is_none() && self.start == Start::Normal => {
                let place = self.folder().map_or("this checkpoint", |folder| &folder.place);
                if self.folder().is_some_and(|folder| folder.has_successor) {
                    return Err(digest_replaced(place));
                }
                let message = format!(
                    "{}: the digest, which says what the destination was sent, is not in {place}",
                    self.schema.name
                );
                Err(Error::new(ErrorKind::Corrupt, "DIGEST_MISSING", message).with_help(
                    "Bring that folder back, or run once with --full-refresh to send every row again. Set `checkpoint.path` to a folder that lasts from run to run",
                ))
            }
            _ => Ok(Baseline::Checksums),
        }
    }
}
