//! Finds the tables that a plan's patterns and schemas stand for now.

use std::sync::{Arc, PoisonError};

use connector_core::{Error, ErrorKind, Position, Result, nearest};

use super::lookalikes::{Lookalikes, Withheld};
use super::pattern::{is_pattern, matches};
use super::{FileFormat, Hold, Plan, Table, TableConfig};
use crate::dialects::TableName;
use crate::planning::state::State;

/// A table or a query that the file names.
#[derive(Debug)]
pub(super) struct Named {
    pub table: Table,
    /// Its own keys keep some values from landing, and so must not be missed by a misspelt name.
    pub withholds: bool,
}

/// An item of `tables` whose name has a `*`.
#[derive(Debug)]
pub(super) struct Pattern {
    pub name: TableName,
    /// Its own keys, without those that it inherits.
    pub config: TableConfig,
}

impl Pattern {
    pub fn matches(&self, name: &TableName) -> bool {
        self.name.is_beside(name) && matches(&self.name.table, &name.table)
    }
}

#[derive(Default)]
struct Listing {
    tables: Vec<Table>,
    errors: Vec<Error>,
    /// The tables that `exclude_tables` names in full.
    excluded: Vec<TableName>,
}

impl Listing {
    fn add(&mut self, table: Result<Table>) {
        match table.and_then(|table| table.apart_from(&self.tables)) {
            Ok(table) => self.tables.push(table),
            Err(error) => self.errors.push(error),
        }
    }

    fn remove(&mut self, name: &TableName) {
        self.tables.retain(|table| table.settings.query.is_some() || table.settings.table != *name);
    }

    /// Two names that differ only in letter case are one folder on some disks, and one table in Spark.
    fn hold_names_that_collide(&mut self) {
        let names: Vec<_> =
            self.tables.iter().map(|table| table.destination().to_string()).collect();
        let lower: Vec<_> = names.iter().map(|name| name.to_lowercase()).collect();
        for (at, table) in self.tables.iter_mut().enumerate() {
            let twin = (0..names.len()).find(|other| *other != at && lower[*other] == lower[at]);
            if table.settings.is_found
                && let Some(twin) = twin
            {
                Arc::make_mut(&mut table.settings).hold = Some(Hold {
                    reason: format!("its name differs from {:?} only in letter case", names[twin]),
                    cure: "Add an item to `tables` that gives it a `destination_table` of its own, or list it in `exclude_tables`".to_owned(),
                });
            }
        }
    }
}

impl Plan {
    /// The tables. Only a pattern or a Lakeflow schema object needs a connection, and a later call finds
    /// the tables made since. A schema that cannot be listed is one error, and hides no other table.
    pub async fn tables(&self) -> Vec<Result<Table>> {
        let mut listing = Listing::default();
        listing.tables.extend(self.named.iter().map(|named| named.table.clone()));
        for schema in &self.schemas {
            if let Err(error) = self.add_schema(schema, &mut listing).await {
                listing.errors.push(error);
            }
        }
        for (at, pattern) in self.patterns.iter().enumerate() {
            let is_listed = self.patterns[..at].iter().any(|own| own.name.is_beside(&pattern.name));
            if !is_listed && let Err(error) = self.add_matches(pattern, &mut listing).await {
                listing.errors.push(error);
            }
        }
        self.hold_what_may_be_withheld(&mut listing);
        listing.hold_names_that_collide();
        if !self.patterns.is_empty() && listing.tables.is_empty() && listing.errors.is_empty() {
            let error =
                Error::new(ErrorKind::NotFound, "TABLE_NOT_FOUND", "`tables` matches no table");
            listing.errors.push(error.with_key("tables").with_help(
                "Correct the pattern, `source_schema` or `exclude_tables`; letter case counts. A view must be named in full",
            ));
        }
        listing.tables.into_iter().map(Ok).chain(listing.errors.into_iter().map(Err)).collect()
    }

    fn named_tables(&self) -> impl Iterator<Item = (&TableName, &Named)> {
        let tables = self.named.iter().filter(|named| named.table.settings.query.is_none());
        tables.map(|named| (&named.table.settings.table, named))
    }

    fn is_named(&self, name: &TableName) -> bool {
        self.named_tables().any(|(own, _)| own == name)
    }

    async fn add_schema(&self, schema: &Table, listing: &mut Listing) -> Result<()> {
        for name in self.database.list(&schema.settings.table).await? {
            let table = schema.member(name);
            if !self.is_named(&table.settings.table) {
                listing.add(Ok(table));
            }
        }
        Ok(())
    }

    /// Adds the tables that any pattern finds in the schema of `first`.
    async fn add_matches(&self, first: &Pattern, listing: &mut Listing) -> Result<()> {
        let place = &first.name;
        let names = self.database.list(place).await?;
        let mut hold = self.drop_missing(place, &names, listing).await?;
        for pattern in self.patterns.iter().filter(|pattern| pattern.name.is_beside(place)) {
            let name = &pattern.name;
            if names.iter().any(|table| matches(&name.table, table)) {
                continue;
            }
            self.warn_once(format!("the pattern {name} matches no table"));
            if pattern.config.withholds() {
                hold = Some(Hold {
                    reason: format!(
                        "the pattern {name} may be meant for it. That matches no table, and its item masks, excludes or filters values"
                    ),
                    cure: format!("Correct the pattern {name}, or remove its item"),
                });
            }
        }
        for table in &names {
            let name = TableName { table: table.clone(), ..place.clone() };
            if !self.patterns.iter().any(|pattern| pattern.matches(&name))
                || self.excluded.iter().any(|excluded| matches(excluded, table))
                || self.is_named(&name)
            {
                continue;
            }
            if let Some(other) = self.other_spelling(&name).await? {
                listing.remove(other);
                let message = format!("{other} and {name}, which a pattern finds, are one table");
                listing.errors.push(Error::config("source_table", message).with_help(format!(
                    "Spell its `source_table` as {table:?}, with the same `source_schema` as the pattern"
                )));
                continue;
            }
            let config = self.complete(TableConfig {
                source_catalog: first.config.source_catalog.clone(),
                source_schema: first.config.source_schema.clone(),
                source_table: Some(table.clone()),
                ..TableConfig::default()
            });
            let mut found = Table::new(&self.database, config, FileFormat::Weir);
            if let Ok(found) = &mut found {
                let settings = Arc::make_mut(&mut found.settings);
                settings.is_found = true;
                settings.hold = hold.clone().or_else(|| self.misspelt_exclusion(table, &names));
            }
            listing.add(found);
        }
        for table in names.into_iter().filter(|table| self.excluded.contains(table)) {
            listing.excluded.push(TableName { table, ..place.clone() });
        }
        Ok(())
    }

    /// Tells it of a table that it has filled and no longer lists, and of that table's last position.
    /// If its values were masked or excluded, a new table with the same columns is held back.
    pub fn note_gone(&self, table: &str, position: &Position) {
        if let Some(state) = State::of(position)
            && !state.hidden_columns().is_empty()
        {
            let withheld = Withheld::from_state(table, &state);
            let mut gone = self.gone.lock().unwrap_or_else(PoisonError::into_inner);
            if !gone.contains(&withheld) {
                gone.push(withheld);
            }
        }
    }

    fn hold_what_may_be_withheld(&self, listing: &mut Listing) {
        let mut withholding = Vec::new();
        for Table { settings, .. } in &listing.tables {
            if settings.withholds() && settings.query.is_none() {
                withholding.push(settings.clone());
            }
        }
        let renamed = self.missing_exclusion(&listing.excluded);
        let lookalikes =
            Arc::new(Lookalikes::new(withholding, listing.excluded.clone(), self.gone.clone()));
        for table in listing.tables.iter_mut().filter(|table| table.settings.is_found) {
            let settings = Arc::make_mut(&mut table.settings);
            settings.lookalikes = Some(lookalikes.clone());
            if settings.hold.is_none() {
                settings.hold.clone_from(&renamed);
            }
        }
    }

    /// A table that is excluded by its name, and is not among `found`, may have been renamed.
    fn missing_exclusion(&self, found: &[TableName]) -> Option<Hold> {
        let is_missing = |excluded: &&String| {
            !is_pattern(excluded) && found.iter().all(|name| name.table != **excluded)
        };
        let excluded = self.excluded.iter().find(is_missing)?;
        Some(Hold {
            reason: format!(
                "it may be {excluded:?} under another name. That is in `exclude_tables`, and does not exist"
            ),
            cure: format!(
                "If it was renamed, write its new name there. If it was dropped, remove it, or write \"{excluded}*\" if it may come back"
            ),
        })
    }

    /// Takes out the items that only add settings to a pattern's table which is no longer there. If
    /// such an item withholds values, it stays and fails, and no new table may land.
    async fn drop_missing(
        &self,
        place: &TableName,
        names: &[String],
        listing: &mut Listing,
    ) -> Result<Option<Hold>> {
        let mut hold = None;
        for (name, named) in self.named_tables() {
            let is_listed = name.is_beside(place) && names.contains(&name.table);
            let is_override = self.patterns.iter().any(|pattern| pattern.matches(name));
            let matters = named.withholds || is_override && name.is_beside(place);
            if is_listed || !matters || self.database.full_name(name).await?.is_some() {
                continue;
            }
            if named.withholds {
                hold = Some(Hold {
                    reason: format!(
                        "it may be {name} under another name. That table does not exist, and its item masks, excludes or filters values"
                    ),
                    cure: format!("Correct the `source_table` of {name}, or remove its item"),
                });
            } else {
                listing.remove(name);
                self.warn_once(format!(
                    "{name} does not exist, so its item in `tables` is not used"
                ));
            }
        }
        Ok(hold)
    }

    /// The name under which the file has `name`, if that is not the same one. Otherwise the table would
    /// land twice, and once without its own settings.
    async fn other_spelling(&self, name: &TableName) -> Result<Option<&TableName>> {
        let lower = |name: TableName| (name.catalog.clone(), name.to_string().to_lowercase());
        for (other, _) in self.named_tables() {
            let may_be_same = other.table.eq_ignore_ascii_case(&name.table)
                && (other.table == name.table || self.database.dialect().ignores_case());
            if may_be_same
                && let Some(full) = self.database.full_name(other).await?
                && self.database.full_name(name).await?.map(lower) == Some(lower(full))
            {
                return Ok(Some(other));
            }
        }
        Ok(None)
    }

    /// An exclusion that matches none of `names` may have been meant for `table`.
    fn misspelt_exclusion(&self, table: &str, names: &[String]) -> Option<Hold> {
        for excluded in &self.excluded {
            if names.iter().any(|name| matches(excluded, name)) {
                continue;
            }
            let is_meant = if is_pattern(excluded) {
                matches(&excluded.to_lowercase(), &table.to_lowercase())
            } else {
                let bare = excluded.rsplit('.').next().unwrap_or(excluded);
                nearest(bare, names.iter().map(String::as_str)) == Some(table)
            };
            if is_meant {
                return Some(Hold {
                    reason: format!(
                        "`exclude_tables` has {excluded:?}, which matches no table and may mean this one"
                    ),
                    cure: format!(
                        "Write {table:?} there to keep it out, or remove {excluded:?} to let it land"
                    ),
                });
            }
        }
        None
    }

    fn warn_once(&self, warning: String) {
        if self.warnings.lock().unwrap_or_else(PoisonError::into_inner).insert(warning.clone()) {
            tracing::warn!("{warning}");
        }
    }
}
