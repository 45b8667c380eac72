//! Turns a configuration into the tables to read.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;
use std::sync::Mutex;

use connector_core::{Error, Result};
use tokio::sync::Semaphore;

use super::listing::{Named, Pattern};
use super::lookalikes::GoneTables;
use super::pattern::is_pattern;
use crate::config::{Destination, FileFormat, LakeflowPipeline, QueryConfig, Table, TableConfig};
use crate::dialects::TableName;
use crate::dialects::database::Database;

/// A checked configuration. Its tables share one limit on connections.
#[derive(Debug)]
pub struct Plan {
    pub(super) database: Database,
    pub(super) named: Vec<Named>,
    /// Lakeflow's schema objects. They have no table name on either side.
    pub(super) schemas: Vec<Table>,
    pub(super) patterns: Vec<Pattern>,
    /// `exclude_tables`.
    pub(super) excluded: Vec<String>,
    /// The keys beside `tables`.
    defaults: TableConfig,
    /// What a listing has warned of, so that the next does not.
    pub(super) warnings: Mutex<HashSet<String>>,
    pub(super) gone: GoneTables,
}

impl Plan {
    /// Checks `config` without connecting. Relative paths in its URL start at `folder`.
    pub fn from_config(config: &QueryConfig, folder: &Path) -> Result<Self> {
        let mut plan = Self::empty(Database::new(config, folder)?);
        let top = config.top_level();
        plan.excluded = config.exclude_tables.clone().unwrap_or_default();
        match &config.tables {
            Some(tables) => plan.add_items(tables.configs(), &top)?,
            None => {
                check_source(&top)?;
                let table = plan.add_named(top, FileFormat::Weir, false)?;
                Arc::make_mut(&mut table.settings).is_exclude_own = true;
            }
        }
        if !plan.excluded.is_empty() && plan.patterns.is_empty() {
            let message = "`exclude_tables` is set, and `tables` has no pattern";
            return Err(Error::config("exclude_tables", message)
                .with_help("Set `tables: \"*\"`, or remove `exclude_tables`"));
        }
        Ok(plan)
    }

    /// Checks `pipeline` without connecting. `url` is that of its
    /// [connection](LakeflowPipeline::connection_name); relative paths in it start at `folder`.
    pub fn from_lakeflow(pipeline: &LakeflowPipeline, url: &str, folder: &Path) -> Result<Self> {
        let objects = pipeline.objects()?;
        let mut plan = Self::empty(Database::at(url, None, None, folder)?);
        if objects.is_empty() {
            return Err(Error::config("objects", "`objects` is empty").with_help("List a table"));
        }
        for object in objects {
            if object.source_table.is_some() {
                plan.add_named(object, FileFormat::Lakeflow, false)?;
            } else {
                plan.schemas.push(Table::new(&plan.database, object, FileFormat::Lakeflow)?);
            }
        }
        Ok(plan)
    }

    fn empty(database: Database) -> Self {
        Self {
            database,
            named: Vec::new(),
            schemas: Vec::new(),
            patterns: Vec::new(),
            excluded: Vec::new(),
            defaults: TableConfig::default(),
            warnings: Mutex::default(),
            gone: GoneTables::default(),
        }
    }

    fn add_items(&mut self, items: Vec<TableConfig>, top: &TableConfig) -> Result<()> {
        if top.source_table.is_some()
            || top.source_query.is_some()
            || top.destination_table.is_some()
        {
            return Err(Error::config("tables", "a table is named beside `tables`").with_help(
                "Move `source_table`, `source_query` and `destination_table` into an item of `tables`",
            ));
        }
        if items.is_empty() {
            return Err(Error::config("tables", "`tables` is empty").with_help("List a table"));
        }
        self.defaults = top.clone();
        items.iter().try_for_each(check_source)?;
        let (patterns, named): (Vec<_>, Vec<_>) = items
            .into_iter()
            .partition(|item| item.source_table.as_deref().is_some_and(is_pattern));
        for config in patterns {
            let table = Table::new(&self.database, config.clone().inherit(top), FileFormat::Weir)?;
            let name = &table.settings.table;
            if config.destination_table.is_some() {
                let message = format!("{name} is a pattern, and has one `destination_table`");
                return Err(Error::config("destination_table", message).with_help(
                    "Remove it, or use `destination_schema` to put these tables apart",
                ));
            }
            if self.patterns.iter().any(|other| other.name == *name) {
                return Err(Error::config("tables", format!("the pattern {name} is there twice"))
                    .with_help("Put its settings in one item"));
            }
            self.patterns.push(Pattern { name: name.clone(), config });
        }
        for item in named {
            if item.source_query.is_some() && item.destination_table.is_none() {
                let message = "a `source_query` in `tables` has no name to land under";
                return Err(Error::config("source_query", message)
                    .with_help("Add `destination_table` beside it"));
            }
            let withholds = item.withholds();
            let is_exclude_own = item.exclude_columns.is_some();
            let table = self.add_named(self.complete(item), FileFormat::Weir, withholds)?;
            Arc::make_mut(&mut table.settings).is_exclude_own = is_exclude_own;
        }
        Ok(())
    }

    /// `item` with what it inherits: from each pattern that matches it, the last first, and then from
    /// the keys beside `tables`.
    pub(super) fn complete(&self, mut item: TableConfig) -> TableConfig {
        if let Some(table) = item.source_table.clone() {
            let own = item.clone().inherit(&self.defaults);
            let name = TableName { catalog: own.source_catalog, schema: own.source_schema, table };
            let name = self.database.dialect().locate(name);
            for pattern in self.patterns.iter().rev().filter(|pattern| pattern.matches(&name)) {
                item = item.inherit(&pattern.config);
            }
        }
        item.inherit(&self.defaults)
    }

    fn add_named(
        &mut self,
        config: TableConfig,
        format: FileFormat,
        withholds: bool,
    ) -> Result<&mut Table> {
        let table = Table::new(&self.database, config, format)?;
        let table = table.apart_from(self.named.iter().map(|named| &named.table))?;
        Ok(&mut self.named.push_mut(Named { table, withholds }).table)
    }

    /// The most connections that the tables hold at once. A source waits for its first one.
    pub fn max_connections(&self) -> usize {
        self.database.max_connections()
    }

    /// Which file it reads, or which database on which server, with no login.
    pub fn address(&self) -> String {
        self.database.dialect().address()
    }

    /// Makes each connection also hold a permit of `limit`, which other plans can have too. Only the
    /// first call counts.
    pub fn share_connections(&self, limit: Arc<Semaphore>) {
        self.database.share_connections(limit);
    }

    /// The catalog and the schema, as far as they are set, of each place where tables land that are
    /// found anew by [`tables`](Self::tables).
    pub fn places(&self) -> Vec<Vec<String>> {
        let mut places = Vec::new();
        for Destination { catalog, schema, .. } in self.schemas.iter().map(Table::destination) {
            places.push(catalog.iter().chain(schema).cloned().collect());
        }
        for pattern in &self.patterns {
            let config = pattern.config.clone().inherit(&self.defaults);
            places.push(
                config.destination_catalog.into_iter().chain(config.destination_schema).collect(),
            );
        }
        places.sort();
        places.dedup();
        places
    }
}

fn check_source(config: &TableConfig) -> Result<()> {
    match (&config.source_table, &config.source_query) {
        (None, None) => Err(Error::config("source_table", "`source_table` is missing").with_help(
            "Name the table to read, write a `source_query`, or set `tables: \"*\"` for every table",
        )),
        (Some(_), Some(_)) => {
            Err(Error::config("source_query", "`source_table` and `source_query` are both set")
                .with_help("Keep one of them"))
        }
        _ => Ok(()),
    }
}
