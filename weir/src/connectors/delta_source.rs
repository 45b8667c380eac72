use std::collections::BTreeMap;

use checkpoint::Folder;
use connector_core::{Error, Finding, Layout, Position, Result, Resume, async_trait};
use lake_sink::{CatalogTable, DeltaSource, RowChanges, SourceOptions, StartingVersion};
use schemars::JsonSchema;
use serde::Deserialize;
use unity_catalog::{Catalog, CatalogConfig};

use super::delta_catalog::lacks_table;
use crate::connector::{
    Backlog, Behind, Comparison, Context, Differences, Input, Origin, Reader, Reading,
    SourceConfig, Start,
};

/// A Delta table, read by commit.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct DeltaSourceConfig {
    /// The table's folder or URL.
    path: Option<String>,
    /// Or its name in Unity Catalog, as catalog.schema.table.
    table: Option<String>,
    /// The catalog's server and login. By default they are Databricks' own variables and profile.
    catalog: Option<CatalogConfig>,
    /// Settings of the object store, such as aws_region.
    #[serde(default)]
    storage_options: BTreeMap<String, String>,
    /// The first commit to read, or `latest`. By default the table's present rows come first.
    #[schemars(extend("type" = ["integer", "string", "null"]))]
    starting_version: Option<String>,
    /// Columns that are unique together. Updates and deletes are then sent by key.
    #[serde(default)]
    primary_keys: Vec<String>,
    /// Appends each row of the change data feed, with its _change_type.
    #[serde(default)]
    read_change_feed: bool,
    /// Passes over deletes, which by default stop the run.
    #[serde(default)]
    ignore_deletes: bool,
}

enum Table {
    At(Folder),
    Named(CatalogTable),
}

struct Commits {
    table: Table,
    options: SourceOptions,
}

impl DeltaSourceConfig {
    fn table(&self, context: &Context) -> Result<Table> {
        match (&self.table, &self.path) {
            (Some(_), Some(_)) => {
                Err(Error::config("table", "the source has both `path` and `table`")
                    .with_help("Keep one of them"))
            }
            (Some(name), None) => {
                let name = name.parse()?;
                let catalog =
                    Catalog::new(&self.catalog.clone().unwrap_or_default(), context.base())?;
                let table = CatalogTable::new(catalog, name);
                Ok(Table::Named(table.with_storage_options(self.storage_options.clone())))
            }
            (None, Some(path)) if self.catalog.is_none() => {
                Ok(Table::At(context.folder(path, &self.storage_options)?))
            }
            (None, _) => Err(lacks_table(self.catalog.is_some())),
        }
    }

    fn starting_version(&self) -> Result<Option<StartingVersion>> {
        let Some(text) = &self.starting_version else { return Ok(None) };
        if text.eq_ignore_ascii_case("latest") {
            return Ok(Some(StartingVersion::Latest));
        }
        let number = text.parse().map_err(|_| {
            Error::config("starting_version", format!("{text:?} is not a version"))
                .with_help("Write a whole number from 0 up, or `latest`")
        })?;
        Ok(Some(StartingVersion::Number(number)))
    }

    fn row_changes(&self) -> Result<RowChanges> {
        let mut asked = Vec::new();
        if !self.primary_keys.is_empty() {
            asked.push(("primary_keys", RowChanges::ByKey(self.primary_keys.clone())));
        }
        if self.read_change_feed {
            asked.push(("read_change_feed", RowChanges::AsRows));
        }
        if self.ignore_deletes {
            asked.push(("ignore_deletes", RowChanges::IgnoreDeletes));
        }
        if let [(one, _), (other, _), ..] = asked[..] {
            let message = format!("`{one}` and `{other}` both say what becomes of a delete");
            return Err(Error::config(other, message).with_help("Keep one of them"));
        }
        Ok(asked.pop().map(|(_, changes)| changes).unwrap_or_default())
    }
}

impl SourceConfig for DeltaSourceConfig {
    fn build(self, context: &mut Context) -> Result<Origin> {
        let table = self.table(context)?;
        let mut options = SourceOptions::default();
        options.starting_version = self.starting_version()?;
        options.row_changes = self.row_changes()?;
        Ok(Origin::Queue(Box::new(Commits { table, options })))
    }
}

impl Commits {
    fn source(&self, reading: Reading) -> DeltaSource {
        let mut options = self.options.clone();
        options.follows = !reading.ends_when_empty;
        options.full_refresh = reading.start == Start::FullRefresh;
        match &self.table {
            Table::At(folder) => DeltaSource::new(folder.clone(), options),
            Table::Named(table) => DeltaSource::in_catalog(table.clone(), options),
        }
    }
}

#[async_trait]
impl Input for Commits {
    fn reader(&self, reading: Reading) -> Reader {
        Reader::new(self.source(reading))
    }

    fn can_refresh(&self) -> bool {
        true
    }

    async fn check(&self, resume: &Resume) -> (Vec<Finding>, Option<Layout>) {
        self.source(Reading::default()).check(resume).await
    }

    async fn compare(&self, resume: Resume) -> Result<Comparison> {
        let help = if resume.position.is_some() {
            "Something else has written to the destination, or it was adopted with other rows"
        } else {
            "This pipeline has never committed there. Run it, or check `name` and the sink"
        };
        let found = self.source(Reading::default()).compare(resume).await?;
        let rows = |count| Differences { count, keys: Vec::new(), help: help.to_owned() };
        Ok(Comparison {
            rows: found.rows,
            pending: found.pending,
            missing: rows(found.missing),
            extra: rows(found.extra),
            differing: rows(found.differing),
            kept: 0,
            excluded_columns: Vec::new(),
            has_too_many_deletes: false,
        })
    }

    fn describe(&self, position: &Position) -> Result<Option<String>> {
        DeltaSource::describe(position).map(Some)
    }

    async fn backlog(&self, position: Option<&Position>) -> Result<Backlog> {
        let versions = self.source(Reading::default()).versions_behind(position).await?;
        Ok(Backlog { behind: Behind::Versions(versions), ..Backlog::default() })
    }
}
