//! The changes of settings and columns that stop a pass before it reads a row.

use connector_core::{Error, ErrorKind, Result};

use super::column_changes::{ColumnChanges, KnownColumn, has_ids};
use super::description::find;
use super::pass_plan::PassPlan;
use super::planner::Inputs;
use super::state::State;
use super::table_schema::{LeftOut, TableSchema};
use crate::Start;
use crate::config::ScdType;

pub(super) fn refuse_other_settings(
    prior: &State,
    changes: &ColumnChanges,
    inputs: &Inputs,
) -> Result<()> {
    let schema = inputs.schema;
    let changed = |code, what: &str, was: String, is: String, cure: &str| {
        let message = format!("{}: {what} was {was} and is now {is}", schema.name);
        Err(Error::new(ErrorKind::Conflict, code, message)
            .with_help(format!("Put it back, or run {cure}")))
    };
    let refresh = if inputs.can_replace() {
        "with --full-refresh to start the table again"
    } else {
        "with --full-refresh to send every row again; consumers must then drop the rows that they were sent before"
    };
    let scd_type = schema.settings.scd_type;
    if prior.scd_type != scd_type && inputs.start != Start::FullRefresh {
        let was = prior.scd_type.to_string();
        let is = scd_type.to_string();
        return changed("MODE_CHANGED", "the mode", was, is, refresh);
    }
    let old_keys: Vec<_> = prior.keys.iter().map(|key| changes.new_name(key)).collect();
    let keys = schema.key_names();
    if old_keys != keys && inputs.start != Start::FullRefresh {
        return changed(
            "KEY_CHANGED",
            "the key",
            format!("{old_keys:?}"),
            format!("{keys:?}"),
            refresh,
        );
    }
    let old_cursor = prior.cursor.as_deref().map(|name| changes.new_name(name));
    let cursor = schema.cursor.as_ref().map(|cursor| cursor.name.as_str());
    if old_cursor != cursor && inputs.start == Start::Normal {
        let shown = |name: Option<&str>| name.map_or("none".to_owned(), |name| format!("{name:?}"));
        let cure = "with --resync to compare every row, or with --full-refresh to start again";
        return changed("CURSOR_CHANGED", "the cursor", shown(old_cursor), shown(cursor), cure);
    }
    Ok(())
}

/// Under its new name, a column that `exclude_columns` keeps out would land.
pub(super) fn refuse_renamed_exclusion(prior: &State, schema: &TableSchema) -> Result<()> {
    if !has_ids(prior, schema) {
        return refuse_missing_exclusion(prior, schema);
    }
    for old in prior.left_out.iter().filter(|old| schema.excludes(&old.name)) {
        if let Some(column) = schema.columns.iter().find(|column| old.is(column, true)) {
            let (old, new) = (&old.name, &column.name);
            let message =
                format!("{}: the excluded column {old:?} is now called {new:?}", schema.name);
            return Err(Error::new(ErrorKind::Schema, "EXCLUDED_COLUMN_RENAMED", message)
                .with_key("exclude_columns")
                .with_help(format!(
                    "Add {new:?} to `exclude_columns` to keep it out, or remove {old:?} to let it land"
                )));
        }
    }
    Ok(())
}

/// Without ids, any new column may be an excluded one that has gone.
fn refuse_missing_exclusion(prior: &State, schema: &TableSchema) -> Result<()> {
    let new = new_columns(prior, schema);
    for LeftOut { name: old, .. } in &prior.left_out {
        if !new.is_empty() && schema.excludes(old) && find(&schema.table, old).is_none() {
            let message = format!(
                "{}: the excluded column {old:?} has gone, and may now be one of {new:?}",
                schema.name
            );
            return Err(Error::new(ErrorKind::Schema, "EXCLUDED_COLUMN_RENAMED", message)
                .with_key("exclude_columns")
                .with_help(format!(
                    "In `exclude_columns`, replace {old:?} with its new name, or remove it for this table if it was dropped"
                )));
        }
    }
    Ok(())
}

/// A new column that the database generates from a masked or excluded one may show its values.
pub(super) fn refuse_derived_column(prior: &State, inputs: &Inputs) -> Result<()> {
    let schema = inputs.schema;
    if inputs.start == Start::Resync {
        return Ok(());
    }
    let new = new_columns(prior, schema);
    for column in schema.columns.iter().filter(|column| new.contains(&column.name.as_str())) {
        let mut words = column.expression.split(|c: char| !c.is_alphanumeric() && c != '_');
        let is_hidden = |name: &&str| is_computed(schema, name) || schema.excludes(name);
        if let Some(hidden) = words.find(is_hidden) {
            let name = &column.name;
            let message = format!(
                "{}: the new column {name:?} is generated from {hidden:?}, which is masked or excluded",
                schema.name
            );
            return Err(Error::new(ErrorKind::Schema, "COLUMN_HELD_BACK", message).with_help(
                format!(
                    "Mask or exclude {name:?} too. To let it land as it is, run once with --resync"
                ),
            ));
        }
    }
    Ok(())
}

/// A table that was loaded before may have been replaced by the one that it is held back for.
pub(super) fn refuse_held_columns(prior: &State, schema: &TableSchema) -> Result<()> {
    let Some(hold) = &schema.settings.hold else { return Ok(()) };
    let new = new_columns(prior, schema);
    if new.is_empty() {
        return Ok(());
    }
    Err(hold.refusal(&format!("{}: its new columns {new:?} are not loaded", schema.name)))
}

/// The columns that would land as they are, and that the source did not have before.
fn new_columns<'a>(prior: &State, schema: &'a TableSchema) -> Vec<&'a str> {
    let before = prior.source_columns();
    let mut new = Vec::new();
    for column in schema.columns.iter().filter(|column| column.computed_by.is_none()) {
        if !before.iter().any(|name| name.eq_ignore_ascii_case(&column.name)) {
            new.push(column.name.as_str());
        }
    }
    new
}

/// A run deletes the digests before its own once it has committed, so this one's position is old.
pub(crate) fn digest_replaced(place: &str) -> Error {
    let message = format!("a later run of this pipeline has replaced the digest in {place}");
    Error::new(ErrorKind::Conflict, "STALE_WRITER", message)
        .with_help("Run one copy of the pipeline at a time. If the checkpoint came from a backup, bring back the digest of the same time, or run once with --full-refresh")
        .with_retryable(true)
}

pub(super) fn too_many_lost(schema: &TableSchema, changes: &ColumnChanges) -> Error {
    let message = format!(
        "{}: columns {:?} were dropped or retyped at once, so the rows that were sent cannot be told from changed ones",
        schema.name,
        changes.lost()
    );
    Error::new(ErrorKind::Conflict, "TOO_MANY_COLUMNS_CHANGED", message).with_help(
        "Run once with --resync to know the sent rows by key and cursor alone, or with --full-refresh to send every row again",
    )
}

pub(super) fn sent_rows_unknown(schema: &TableSchema) -> Error {
    let message = format!(
        "{}: its columns, predicates or storage have changed since an earlier release wrote the checkpoint, which does not say which rows were sent",
        schema.name
    );
    Error::new(ErrorKind::Conflict, "SENT_ROWS_UNKNOWN", message).with_help(
        "Run once with --full-refresh to send every row again, or with --adopt to take the older rows as sent",
    )
}

/// Under its new name, a computed column would land with its original values.
pub(super) fn refuse_renamed_expression(
    prior: &State,
    changes: &ColumnChanges,
    schema: &TableSchema,
) -> Result<()> {
    for (old, new) in &changes.renamed {
        let was_computed =
            prior.columns.iter().any(|known| known.name == *old && known.is_computed);
        if was_computed && is_computed(schema, old) && !is_computed(schema, new) {
            let message =
                format!("{}: the computed column {old:?} is now called {new:?}", schema.name);
            return Err(Error::new(ErrorKind::Schema, "COMPUTED_COLUMN_RENAMED", message)
                .with_key("column_expressions")
                .with_help(format!("Give {new:?} an expression too, or exclude it")));
        }
    }
    Ok(())
}

/// Where columns have no ids, or the server has restarted, a rename shows only as a new column in the
/// old one's place.
pub(super) fn refuse_likely_rename(prior: &State, inputs: &Inputs) -> Result<()> {
    let schema = inputs.schema;
    if schema.settings.query.is_some() || inputs.start == Start::Resync {
        return Ok(());
    }
    let before = prior.source_columns();
    let now = &schema.table.columns;
    let hidden = prior.hidden_columns();
    for (at, old) in before.iter().enumerate().filter(|(_, old)| hidden.contains(old)) {
        let (code, what, cure) = if is_computed(schema, old) {
            ("COMPUTED_COLUMN_RENAMED", "computed", "an expression too, or exclude it")
        } else if schema.excludes(old) {
            ("EXCLUDED_COLUMN_RENAMED", "excluded", "a place in `exclude_columns` too")
        } else {
            continue;
        };
        let neighbour = now.iter().position(|column| before[..at].last() == Some(&&*column.name));
        let Some(column) = now.get(neighbour.map_or(at, |place| place + 1)) else { continue };
        let had_its_id = |known: &KnownColumn| known.name == *old && known.id == column.id;
        if has_ids(prior, schema) && !prior.columns.iter().any(had_its_id) {
            continue;
        }
        let new = &column.name;
        if new_columns(prior, schema).contains(&new.as_str()) {
            let message = format!(
                "{}: column {new:?} stands where the {what} column {old:?} did, and may have its values",
                schema.name
            );
            return Err(Error::new(ErrorKind::Schema, code, message).with_help(format!(
                "Give {new:?} {cure}. To let it land as it is, run once with --resync"
            )));
        }
    }
    Ok(())
}

fn is_computed(schema: &TableSchema, name: &str) -> bool {
    schema.column(name).is_some_and(|column| column.computed_by.is_some())
}

/// A new expression may be a mask, and cannot reach the rows that the source no longer has.
pub(super) fn refuse_kept_originals(plan: &PassPlan, inputs: &Inputs) -> Result<()> {
    let schema = inputs.schema;
    let keeps_rows = schema.settings.scd_type != ScdType::Latest || inputs.keeps_absent_rows();
    let newly_computed = plan.newly_computed(schema);
    let Some(name) = newly_computed.first() else { return Ok(()) };
    if !keeps_rows || inputs.start != Start::Normal || !inputs.can_replace() {
        return Ok(());
    }
    let message = format!(
        "{}: column {name:?} has a new expression, and the table's history or kept rows would go on holding its original values",
        schema.name
    );
    Err(Error::new(ErrorKind::Conflict, "ORIGINAL_VALUES_KEPT", message).with_help(
        "To be rid of them, write to a new destination and delete this one. Or run once with --full-refresh, which leaves them only in old files and the log, or with --resync to keep them",
    ))
}

impl PassPlan {
    /// The columns that have landed as they were, and that `column_expressions` now computes.
    pub fn newly_computed<'a>(&self, schema: &'a TableSchema) -> Vec<&'a str> {
        let mut names = Vec::new();
        for known in self.prior.iter().flat_map(|prior| &prior.columns) {
            if let Some(column) = schema.column(self.changes.new_name(&known.name))
                && column.computed_by.is_some()
                && !known.is_computed
            {
                names.push(column.name.as_str());
            }
        }
        names
    }
}
