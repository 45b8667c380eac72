//! Keeps back a new table that has the columns of one whose values are masked, excluded or filtered.
//!
//! It may be that table under another name, a copy, a partition that was detached, or a child.

use std::sync::{Arc, Mutex, PoisonError};

use connector_core::{ErrorKind, Result};
use tokio::sync::OnceCell;

use super::{Hold, Settings};
use crate::dialects::Description;
use crate::dialects::database::Database;
use crate::planning::state::State;

/// A table, and what of it must not land.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Withheld {
    table: String,
    columns: Vec<String>,
    /// The columns that are computed or left out.
    hidden: Vec<String>,
    is_filtered: bool,
}

/// The tables that a pipeline has filled, and that its source no longer lists.
pub(super) type GoneTables = Arc<Mutex<Vec<Withheld>>>;

/// The tables of one listing that withhold values. They are described only if another is new.
#[derive(Debug)]
pub(crate) struct Lookalikes {
    listed: Vec<Arc<Settings>>,
    described: OnceCell<Vec<Withheld>>,
    gone: GoneTables,
}

impl Withheld {
    fn new(settings: &Settings, table: &Description) -> Self {
        let columns: Vec<_> = table.columns.iter().map(|column| column.name.clone()).collect();
        Self {
            table: settings.table.to_string(),
            hidden: columns.iter().filter(|name| settings.hides(name)).cloned().collect(),
            columns,
            is_filtered: settings.filter.is_some(),
        }
    }

    /// As the last pass over `table` left it.
    pub(super) fn from_state(table: &str, state: &State) -> Self {
        Self {
            table: table.to_owned(),
            columns: state.source_columns().into_iter().map(str::to_owned).collect(),
            hidden: state.hidden_columns().into_iter().map(str::to_owned).collect(),
            is_filtered: false,
        }
    }

    /// Whether `other` starts with the same columns, and lets something land that this does not.
    fn is_exposed_by(&self, other: &Self) -> bool {
        let shows_a_column = self.hidden.iter().any(|name| !other.hidden.contains(name));
        let shows_rows = self.is_filtered && !other.is_filtered;
        other.columns.starts_with(&self.columns) && (shows_a_column || shows_rows)
    }
}

impl Settings {
    pub(super) fn withholds(&self) -> bool {
        !self.expressions.is_empty()
            || !self.include.is_empty()
            || !self.exclude.is_empty()
            || self.filter.is_some()
    }

    fn hides(&self, column: &str) -> bool {
        let is_meant = |name: &String| name.eq_ignore_ascii_case(column);
        self.expressions.iter().any(|(name, _)| is_meant(name))
            || self.exclude.iter().any(is_meant)
            || !self.include.is_empty() && !self.include.iter().any(is_meant)
    }
}

impl Lookalikes {
    pub(super) fn new(listed: Vec<Arc<Settings>>, gone: GoneTables) -> Self {
        Self { listed, described: OnceCell::new(), gone }
    }

    /// Why the table of `settings` may not be loaded for the first time, if there is a reason.
    /// Whoever holds a connection must not call this.
    pub async fn hold(&self, database: &Database, settings: &Settings) -> Result<Option<Hold>> {
        let mut others = self.described.get_or_try_init(|| self.describe(database)).await?.clone();
        others.extend(self.gone.lock().unwrap_or_else(PoisonError::into_inner).clone());
        if others.iter().all(|other| other.hidden.is_empty() && !other.is_filtered) {
            return Ok(None);
        }
        let Some(own) = withheld(database, settings).await? else { return Ok(None) };
        let Some(other) = others.iter().find(|other| other.is_exposed_by(&own)) else {
            return Ok(None);
        };
        Ok(Some(Hold {
            reason: format!(
                "it has the columns of {}, and may hold values that are masked, excluded or filtered there",
                other.table
            ),
            cure: "Name it in `tables`, with the same settings or with none to let it land as it is, or list it in `exclude_tables`".to_owned(),
        }))
    }

    async fn describe(&self, database: &Database) -> Result<Vec<Withheld>> {
        let mut all = Vec::new();
        for settings in &self.listed {
            all.extend(withheld(database, settings).await?);
        }
        Ok(all)
    }
}

/// None if the table is missing or may not be read, which its own pass will say.
async fn withheld(database: &Database, settings: &Settings) -> Result<Option<Withheld>> {
    match database.describe(&settings.table).await {
        Ok(table) => Ok(Some(Withheld::new(settings, &table))),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Denied) => Ok(None),
        Err(error) => Err(error),
    }
}
