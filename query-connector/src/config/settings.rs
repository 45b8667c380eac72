//! One table's configuration, checked as far as that is possible without a connection.

use std::sync::Arc;
use std::time::Duration;

use connector_core::{Error, ErrorKind, Result};

use super::lookalikes::Lookalikes;
use super::{HardDeletes, Lookback, MaxDeletes, ScdType, TableConfig, source_query};
use crate::config::predicate::Predicate;
use crate::decoding::column::Kind;
use crate::dialects::{Dialect, TableName};

/// Whose defaults a configuration has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FileFormat {
    Weir,
    Lakeflow,
}

impl FileFormat {
    /// `text` in the SQL that such a file has.
    pub fn predicate(self, key: &str, text: &str, dialect: &dyn Dialect) -> Result<Predicate> {
        match self {
            Self::Weir => Predicate::parse(key, text, dialect),
            Self::Lakeflow => Predicate::from_databricks(key, text, dialect),
        }
    }
}

/// Why a table that a pattern has found may not be loaded for the first time.
#[derive(Clone, Debug)]
pub(crate) struct Hold {
    pub reason: String,
    pub cure: String,
}

impl Hold {
    /// `what` says what is not loaded.
    pub fn refusal(&self, what: &str) -> Error {
        let message = format!("{what}, since {}", self.reason);
        Error::new(ErrorKind::Conflict, "TABLE_HELD_BACK", message).with_help(self.cure.clone())
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub format: FileFormat,
    /// With a `query`, this is only what messages and the position call it.
    pub table: TableName,
    /// `source_query`, in parentheses.
    pub query: Option<String>,
    /// Where that query finds the tables that it names with no schema.
    pub query_schema: Option<String>,
    /// A pattern has found the table, and the file does not name it.
    pub is_found: bool,
    pub hold: Option<Hold>,
    /// For a table that a pattern has found: those that it must not resemble.
    pub lookalikes: Option<Arc<Lookalikes>>,
    /// The rows to backfill, if the pass is for those alone.
    pub range: Option<Predicate>,
    /// `column_expressions`, each under its column's name as that was typed.
    pub expressions: Vec<(String, Predicate)>,
    pub scd_type: ScdType,
    /// As given. A wrong count is refused once the table is known, to name its candidates.
    pub cursors: Option<Vec<String>>,
    pub keys: Vec<String>,
    pub sequence: Vec<String>,
    pub include: Vec<String>,
    pub exclude: Vec<String>,
    /// `exclude` was written for this one table, and not for several of which some have its columns.
    pub is_exclude_own: bool,
    pub filter: Option<Predicate>,
    pub deletion: Option<Predicate>,
    pub hard_deletes: HardDeletes,
    pub max_deletes: MaxDeletes,
    pub types: Vec<(String, Kind)>,
    pub lookback: Option<Lookback>,
    pub sweep_interval: Option<Duration>,
}

impl Settings {
    /// With no `source_table`, these are the settings for every table of a schema.
    pub fn new(config: TableConfig, format: FileFormat, dialect: &dyn Dialect) -> Result<Self> {
        let hard_deletes = hard_deletes(&config, format)?;
        let include = config.include_columns.unwrap_or_default();
        let exclude = config.exclude_columns.unwrap_or_default();
        if !include.is_empty() && !exclude.is_empty() {
            let message = "`include_columns` and `exclude_columns` are both set";
            return Err(Error::config("exclude_columns", message).with_help("Keep one of them"));
        }
        let mut cursors = config.cursor_columns;
        if let Some(name) = config.cursor_column {
            let names = cursors.get_or_insert_default();
            if !names.contains(&name) {
                names.push(name);
            }
        }
        let predicate = |key, text: Option<String>| {
            text.map(|text| format.predicate(key, &text, dialect)).transpose()
        };
        let mut expressions = Vec::new();
        for (column, text) in config.column_expressions.unwrap_or_default() {
            expressions.push((column, Predicate::parse("column_expressions", &text, dialect)?));
        }
        let mut table = dialect.locate(TableName {
            catalog: config.source_catalog,
            schema: config.source_schema,
            table: config.source_table.unwrap_or_default(),
        });
        let mut query = None;
        let mut query_schema = None;
        if let Some(text) = &config.source_query {
            query = Some(source_query::subquery(text, dialect.grammar())?);
            query_schema = table.schema.take();
            table.table = config.destination_table.unwrap_or("source_query".to_owned());
        }
        let typed = |(column, name): (String, String)| Ok((column, Kind::named(&name)?));
        let types = config.column_types.unwrap_or_default().into_iter().map(typed);
        let mut settings = Self {
            format,
            table,
            query,
            query_schema,
            is_found: false,
            hold: None,
            lookalikes: None,
            range: None,
            expressions,
            scd_type: config.scd_type.unwrap_or_default(),
            cursors,
            keys: config.primary_keys.unwrap_or_default(),
            sequence: config.sequence_by.unwrap_or_default(),
            include,
            exclude,
            is_exclude_own: false,
            filter: predicate("row_filter", config.row_filter)?,
            deletion: predicate("deletion_condition", config.deletion_condition)?,
            hard_deletes,
            max_deletes: config.max_deletes.unwrap_or(MaxDeletes::DEFAULT),
            types: types.collect::<Result<_>>()?,
            lookback: config.lookback,
            sweep_interval: config.sweep_interval.map(|interval| interval.0),
        };
        if settings.scd_type == ScdType::Append {
            settings.hard_deletes = HardDeletes::Keep;
            let has_condition = settings.deletion.take().is_some();
            if has_condition || matches!(hard_deletes, HardDeletes::Every(_)) {
                tracing::warn!(
                    "{}: APPEND_ONLY never removes a row, so its delete settings are ignored",
                    settings.table
                );
            }
        }
        Ok(settings)
    }
}

fn hard_deletes(config: &TableConfig, format: FileFormat) -> Result<HardDeletes> {
    let has_cursor = config.cursor_column.is_some() || config.cursor_columns.is_some();
    Ok(match (config.hard_deletes, config.hard_deletion_sync_min_interval_in_seconds) {
        (Some(false), Some(_)) => {
            let message =
                "`hard_deletes` is false, and `hard_deletion_sync_min_interval_in_seconds` is set";
            return Err(Error::config("hard_deletes", message).with_help("Keep one of them"));
        }
        (Some(false), None) => HardDeletes::Keep,
        (_, Some(seconds)) => HardDeletes::Every(Duration::from_secs(seconds)),
        (Some(true), None) => HardDeletes::Follow,
        (None, None) if !has_cursor => HardDeletes::Follow,
        (None, None) if format == FileFormat::Lakeflow => HardDeletes::KeepUnlessAsked,
        (None, None) => HardDeletes::FollowUnlessArchive,
    })
}
