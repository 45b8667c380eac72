//! Keeps back a new table that resembles one whose values are masked, excluded or filtered.
//!
//! It may be that table under another name, a copy, a partition that was detached, or a child.

use std::sync::{Arc, Mutex, PoisonError};

use connector_core::{ErrorKind, Result};
use tokio::sync::OnceCell;

use super::{Hold, Settings};
use crate::dialects::database::Database;
use crate::dialects::{Description, TableName};
use crate::planning::state::State;

/// A table, and what of it must not land.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Withheld {
    table: String,
    columns: Vec<String>,
    /// The columns that are computed or left out.
    hidden: Vec<String>,
    /// The columns that `row_filter` names.
    filtered_by: Vec<String>,
    /// `exclude_tables` names it.
    is_excluded: bool,
}

/// The tables that a pipeline has filled, and that its source no longer lists.
pub(super) type GoneTables = Arc<Mutex<Vec<Withheld>>>;

/// The tables of one listing that withhold values. They are described only if another is new.
#[derive(Debug)]
pub(crate) struct Lookalikes {
    listed: Vec<Arc<Settings>>,
    excluded: Vec<TableName>,
    described: OnceCell<Vec<Withheld>>,
    gone: GoneTables,
}

impl Withheld {
    fn whole(name: &TableName, table: &Description) -> Self {
        Self {
            table: name.table.clone(),
            columns: table.columns.iter().map(|column| column.name.to_lowercase()).collect(),
            hidden: Vec::new(),
            filtered_by: Vec::new(),
            is_excluded: false,
        }
    }

    fn new(settings: &Settings, table: &Description) -> Self {
        let mut own = Self::whole(&settings.table, table);
        let filter = settings.filter.as_ref().map(|test| test.sql.to_lowercase());
        for name in &own.columns {
            if settings.hides(name) {
                own.hidden.push(name.clone());
            }
            if filter.as_ref().is_some_and(|filter| filter.contains(name)) {
                own.filtered_by.push(name.clone());
            }
        }
        own
    }

    /// As the last pass over `table` left it.
    pub(super) fn from_state(table: &str, state: &State) -> Self {
        Self {
            table: table.to_owned(),
            columns: state.source_columns().into_iter().map(str::to_lowercase).collect(),
            hidden: state.hidden_columns().into_iter().map(str::to_lowercase).collect(),
            filtered_by: Vec::new(),
            is_excluded: false,
        }
    }

    /// What of this table `other` would let land, in words, if it may have this table's rows.
    fn exposed_by(&self, other: &Self) -> Option<String> {
        let table = &self.table;
        let has = |name: &String| other.columns.contains(name);
        // Either may have gained, lost or renamed a column since one was copied from the other.
        let shared = self.columns.iter().filter(|name| has(name)).count();
        let has_most = shared * 2 > self.columns.len();
        let is_named_after = other.table.starts_with(table);
        // An excluded table is itself often a copy, of one that is wanted.
        if self.is_excluded && has_most && is_named_after {
            return Some(format!("{table}, which is excluded"));
        }
        let mut shown = self.hidden.clone();
        shown.retain(|name| has(name) && !other.hidden.contains(name));
        if !shown.is_empty() && (has_most || is_named_after) {
            return Some(format!("{table}, which masks or excludes {shown:?}"));
        }
        let could_be_filtered = !self.filtered_by.is_empty() && self.filtered_by.iter().all(has);
        if has_most && could_be_filtered && other.filtered_by.is_empty() {
            return Some(format!("{table}, which has a `row_filter`"));
        }
        None
    }
}

impl Settings {
    pub(super) fn withholds(&self) -> bool {
        !self.expressions.is_empty()
            || !self.include.is_empty()
            || !self.exclude.is_empty()
            || self.filter.is_some()
    }

    /// `column` is in lower case.
    fn hides(&self, column: &str) -> bool {
        let is_meant = |name: &String| name.to_lowercase() == column;
        self.expressions.iter().any(|(name, _)| is_meant(name))
            || self.exclude.iter().any(is_meant)
            || !self.include.is_empty() && !self.include.iter().any(is_meant)
    }
}

impl Lookalikes {
    pub(super) fn new(
        listed: Vec<Arc<Settings>>,
        excluded: Vec<TableName>,
        gone: GoneTables,
    ) -> Self {
        Self { listed, excluded, described: OnceCell::new(), gone }
    }

    /// Why the table of `settings` may not be loaded for the first time, if there is a reason.
    /// Whoever holds a connection must not call this.
    pub async fn hold(&self, database: &Database, settings: &Settings) -> Result<Option<Hold>> {
        let mut others = self.described.get_or_try_init(|| self.describe(database)).await?.clone();
        others.extend(self.gone.lock().unwrap_or_else(PoisonError::into_inner).clone());
        if others.is_empty() {
            return Ok(None);
        }
        let Some(own) = readable(database, &settings.table).await? else { return Ok(None) };
        let own = Withheld::new(settings, &own);
        let exposed: Vec<_> = others.iter().filter_map(|other| other.exposed_by(&own)).collect();
        if exposed.is_empty() {
            return Ok(None);
        }
        Ok(Some(Hold {
            reason: format!("it resembles {}", exposed.join(", and ")),
            cure: "Name it in `tables`, with settings that keep out what must not land or with none, or list it in `exclude_tables`".to_owned(),
        }))
    }

    async fn describe(&self, database: &Database) -> Result<Vec<Withheld>> {
        let mut all = Vec::new();
        for settings in &self.listed {
            if let Some(table) = readable(database, &settings.table).await? {
                all.push(Withheld::new(settings, &table));
            }
        }
        for name in &self.excluded {
            if let Some(table) = readable(database, name).await? {
                all.push(Withheld { is_excluded: true, ..Withheld::whole(name, &table) });
            }
        }
        Ok(all)
    }
}

/// None if the table is missing or may not be read, which its own pass will say.
async fn readable(database: &Database, name: &TableName) -> Result<Option<Description>> {
    match database.describe(name).await {
        Ok(table) => Ok(Some(table)),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Denied) => Ok(None),
        Err(error) => Err(error),
    }
}
