//! One table to read, and where it lands.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use connector_core::{Error, Position, Result};

use crate::config::{FileFormat, Settings, TableConfig};
use crate::dialects::TableName;
use crate::dialects::database::Database;
use crate::planning::state::State;
use crate::{QuerySource, Start};

/// One table to read, and where it belongs.
#[derive(Clone, Debug)]
pub struct Table {
    database: Database,
    pub(super) settings: Arc<Settings>,
    destination: Destination,
}

/// Where a table lands. The names are the user's or the database's, and may hold any character.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Destination {
    /// `destination_catalog`, if there is one.
    pub catalog: Option<String>,
    /// `destination_schema`, if there is one.
    pub schema: Option<String>,
    /// `destination_table`, or else the source table's name.
    pub table: String,
    /// `table_properties`, which the table is to have.
    pub properties: BTreeMap<String, String>,
    /// `clustering_columns`, which the table is to be clustered by.
    pub clustering_columns: Vec<String>,
}

impl Table {
    pub(super) fn new(
        database: &Database,
        config: TableConfig,
        format: FileFormat,
    ) -> Result<Self> {
        let names = [
            ("source_table", &config.source_table),
            ("destination_catalog", &config.destination_catalog),
            ("destination_schema", &config.destination_schema),
            ("destination_table", &config.destination_table),
        ];
        if let Some((key, _)) = names.iter().find(|(_, name)| name.as_deref() == Some("")) {
            return Err(Error::config(key, format!("`{key}` is empty")).with_help("Name it"));
        }
        let (catalog, schema) =
            (config.destination_catalog.clone(), config.destination_schema.clone());
        let own_name = config.destination_table.clone();
        let properties = config.table_properties.clone().unwrap_or_default();
        let clustering_columns = config.clustering_columns.clone().unwrap_or_default();
        let settings = Arc::new(Settings::new(config, format, database.dialect())?);
        let table = own_name.unwrap_or_else(|| settings.table.table.clone());
        let destination = Destination { catalog, schema, table, properties, clustering_columns };
        Ok(Self { database: database.clone(), settings, destination })
    }

    /// The name in the database, with its schema if one was given.
    pub fn name(&self) -> String {
        self.settings.table.to_string()
    }

    /// The name in the database, without its schema.
    pub fn source_table(&self) -> &str {
        &self.settings.table.table
    }

    /// Where it lands.
    pub fn destination(&self) -> &Destination {
        &self.destination
    }

    /// A source that makes one pass each time it is opened. `start` holds until a pass commits.
    pub fn source(&self, start: Start) -> QuerySource {
        QuerySource::new(self.database.clone(), self.settings.clone(), start)
    }

    /// Whether `position` was reached on another server, in another database or in another file.
    pub fn has_moved(&self, position: &Position) -> bool {
        let dialect = self.database.dialect();
        let Some(old) = State::of(position).and_then(|state| state.address) else { return false };
        old != dialect.address() && !dialect.has_moved_from(&old)
    }

    /// This table, for a backfill. Each pass compares and mends only the source's rows that meet
    /// `predicate`, and leaves the mark where it is.
    pub fn within(&self, predicate: &str) -> Result<Self> {
        let range =
            self.settings.format.predicate("--where", predicate, self.database.dialect())?;
        let mut table = self.clone();
        Arc::make_mut(&mut table.settings).range = Some(range);
        Ok(table)
    }

    pub(super) fn member(&self, name: String) -> Self {
        let table = TableName { table: name.clone(), ..self.settings.table.clone() };
        Self {
            database: self.database.clone(),
            settings: Arc::new(Settings { table, ..Settings::clone(&self.settings) }),
            destination: Destination { table: name, ..self.destination.clone() },
        }
    }

    pub(super) fn apart_from<'a>(self, others: impl IntoIterator<Item = &'a Self>) -> Result<Self> {
        let Some(other) =
            others.into_iter().find(|other| other.destination.name() == self.destination.name())
        else {
            return Ok(self);
        };
        let message =
            format!("{} and {} would both land in {}", other.name(), self.name(), self.destination);
        Err(Error::config("destination_table", message)
            .with_help("Give one of them a `destination_table` of its own"))
    }
}

impl Destination {
    fn name(&self) -> (&Option<String>, &Option<String>, &str) {
        (&self.catalog, &self.schema, &self.table)
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.catalog.iter().chain(&self.schema).try_for_each(|part| write!(f, "{part}."))?;
        f.write_str(&self.table)
    }
}
