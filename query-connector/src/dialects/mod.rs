//! What one kind of database must provide. Everything else is the same for all of them.

pub(crate) mod database;
pub(crate) mod keywords;
#[cfg(feature = "mysql")]
mod mysql;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(any(feature = "mysql", feature = "postgres"))]
mod server;
pub(crate) mod server_url;
#[cfg(feature = "spark")]
mod spark;
#[cfg(feature = "sqlite")]
mod sqlite;

use std::fmt;
use std::sync::Arc;

use chrono::NaiveDateTime;
use connector_core::{Error, ErrorKind, Result, async_trait};
use serde::{Deserialize, Serialize};

use crate::config::databricks_sql::Flavor;
use crate::decoding::column::Column;
use crate::decoding::decoder::Decoder;
use crate::decoding::value::Value;

/// One database server or file: how to reach it, and how it spells SQL.
#[async_trait]
pub(crate) trait Dialect: Send + Sync {
    fn grammar(&self) -> &dyn sqlparser::dialect::Dialect;

    /// Which file this is, or which database on which server, with no login.
    fn address(&self) -> String;

    /// Whether this is plainly the database that was at `old_address`, and has been moved here.
    fn has_moved_from(&self, _old_address: &str) -> bool {
        false
    }

    /// How Databricks SQL is translated for it. None if it speaks that itself.
    fn flavor(&self) -> Option<Flavor> {
        None
    }

    /// `name` without the parts that this database lacks, and with the URL's defaults.
    fn locate(&self, name: TableName) -> TableName;

    /// Whether it takes a table's name in any letter case.
    fn ignores_case(&self) -> bool {
        false
    }

    fn quote(&self, name: &str) -> String {
        format!("\"{}\"", name.replace('"', "\"\""))
    }

    /// `value` as a constant that compares with a column of its kind.
    fn literal(&self, value: &Value) -> String;

    /// True of the rows whose `column` stands to `value` as `sign` says, such as `>=`.
    fn compare(&self, column: &Column, sign: &str, value: &Value) -> String {
        format!("{} {sign} {}", self.quote(&column.name), self.literal(value))
    }

    /// An expression that sorts as the values of `column` do once they have landed.
    fn sort_key(&self, column: &Column) -> String {
        self.quote(&column.name)
    }

    /// The expression that reads `column`.
    fn select(&self, column: &Column) -> String {
        self.quote(&column.name)
    }

    /// A query for the highest `cursor`, as `weir_0`, among the rows of `table` that meet `bound`.
    fn highest(&self, table: &str, cursor: &Column, bound: &str) -> String {
        let (value, order) = (self.select(cursor), self.sort_key(cursor));
        format!("SELECT {value} AS weir_0 FROM {table} WHERE {bound} ORDER BY {order} DESC LIMIT 1")
    }

    /// A statement that indexes `column`, under a name that is not taken.
    fn create_index(&self, table: &TableName, column: &Column) -> String {
        format!("CREATE INDEX ON {} ({})", self.qualify(table), self.quote(&column.name))
    }

    /// True of each row written since `then`, if that can still be told at `now`.
    fn written_since(&self, _then: &Versions, _now: &Versions) -> Option<String> {
        None
    }

    async fn connect(&self, catalog: Option<&str>) -> Result<Box<dyn Session>>;

    fn qualify(&self, name: &TableName) -> String {
        let parts = name.schema.iter().chain([&name.table]);
        parts.map(|part| self.quote(part)).collect::<Vec<_>>().join(".")
    }
}

/// One connection.
#[async_trait]
pub(crate) trait Session: Send {
    /// The names of a schema's tables, without views and partitions.
    async fn tables(&mut self, schema: Option<&str>) -> Result<Vec<String>>;

    /// Tells a schema with no tables from one that is missing, where `tables` takes both.
    async fn has_schema(&mut self, _schema: Option<&str>) -> Result<bool> {
        Ok(true)
    }

    /// Starts a read-only transaction, in which every read sees the table as described.
    async fn begin(&mut self, name: &TableName) -> Result<Description>;

    /// The same for a query that is called `name`. `from` is that query, as FROM would have it.
    /// It looks for tables in the schema of `name`, if that has one.
    async fn begin_query(&mut self, name: &TableName, from: &str) -> Result<Description>;

    /// The columns that `query` would give, within the transaction. It reads no row.
    async fn columns(&mut self, query: &str) -> Result<Vec<Column>>;

    /// The hidden columns of the table that a [`Split`] or [`Dialect::written_since`] may name.
    fn system_columns(&self) -> &'static [&'static str] {
        &[]
    }

    /// Divides a table for several connections, unless that would not pay. `key` leads an index.
    async fn split(&mut self, _table: &Description, _key: Option<&Column>) -> Result<Split> {
        Ok(Split::default())
    }

    /// Starts a read-only transaction beside the one that made a [`Split`].
    async fn join(&mut self, _table: &Description, _snapshot: &str) -> Result<()> {
        Err(Error::internal("this database does not split a read"))
    }

    /// See [`Engine::id`](connector_core::Engine::id).
    async fn server(&mut self) -> Result<Option<String>> {
        Ok(None)
    }

    /// Runs `sql` and gives every row to `decoder`.
    async fn read(&mut self, sql: &str, decoder: Decoder) -> Result<()>;

    /// Says goodbye, so that the server logs no lost connection.
    async fn close(&mut self);
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct TableName {
    pub catalog: Option<String>,
    pub schema: Option<String>,
    pub table: String,
}

impl TableName {
    /// Whether both are in one schema, as far as their spelling shows.
    pub fn is_beside(&self, other: &Self) -> bool {
        self.catalog == other.catalog && self.schema == other.schema
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.schema.iter().try_for_each(|schema| write!(f, "{schema}."))?;
        f.write_str(if self.table.is_empty() { "*" } else { &self.table })
    }
}

/// A table at the start of a transaction.
#[derive(Clone, Debug)]
pub(crate) struct Description {
    /// What follows FROM: its quoted name, or a subquery.
    pub sql: String,
    /// Its name in full, whichever parts the user left out.
    pub name: TableName,
    pub columns: Vec<Column>,
    /// Those that cover every row; the primary key first.
    pub indexes: Vec<Index>,
    pub is_view: bool,
    pub estimated_rows: Option<u64>,
    /// Changes when the table is dropped and made anew, and at no other time: not with a new
    /// partition, a rewrite, a restart or a failover. None where the database cannot tell.
    pub identity: Option<String>,
    /// Changes when the table is made anew or its rows are moved. Version 1 positions hold it too.
    pub storage: Arc<str>,
    /// Changes whenever the server may have been taken back in time, so with each restart. Empty
    /// where there are neither `versions` nor column ids.
    pub server_run: String,
    /// Stands for the row security policies that filter this user's view of the table, and changes
    /// with them. None if the user sees every row.
    pub row_security: Option<String>,
    pub versions: Option<Versions>,
    /// The server's clock, in UTC.
    pub now: NaiveDateTime,
    /// The same in the server's own zone.
    pub local_now: NaiveDateTime,
}

impl Description {
    /// That of something which shows only its columns. `clocks` are `now` and `local_now`.
    pub fn of_view(
        name: &TableName,
        sql: &str,
        columns: Vec<Column>,
        [now, local_now]: [NaiveDateTime; 2],
    ) -> Self {
        Self {
            sql: sql.to_owned(),
            name: name.clone(),
            columns,
            indexes: Vec::new(),
            is_view: true,
            estimated_rows: None,
            identity: None,
            storage: "".into(),
            server_run: String::new(),
            row_security: None,
            versions: None,
            now,
            local_now,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Index {
    pub columns: Vec<String>,
    pub primary: bool,
    pub unique: bool,
}

/// Where a snapshot stands among the transactions that write rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Versions {
    /// Every transaction below this had ended.
    pub horizon: u64,
    /// Is the same later only if nothing has committed since.
    pub snapshot: Option<String>,
}

#[derive(Debug, Default)]
pub(crate) struct Split {
    /// Conditions of which each row meets exactly one.
    pub parts: Vec<String>,
    /// What [`Session::join`] takes.
    pub snapshot: String,
}

pub(crate) fn table_not_found(name: &TableName, tables: &[String]) -> Error {
    let help = match connector_core::nearest(&name.table, tables.iter().map(String::as_str)) {
        _ if name.table.contains('*') => {
            "Put a pattern in `tables`, as in `tables: \"*\"`".to_owned()
        }
        Some(near) if near != name.table => format!("Did you mean {near:?}?"),
        _ => "Correct `source_table` or `source_schema`; letter case counts".to_owned(),
    };
    let message = format!("table {:?} does not exist", name.to_string());
    Error::new(ErrorKind::NotFound, "TABLE_NOT_FOUND", message)
        .with_key("source_table")
        .with_help(help)
}

pub(crate) fn schema_not_found(name: &TableName) -> Error {
    let message = format!("{name}: the schema does not exist, or this user cannot see it");
    Error::new(ErrorKind::NotFound, "TABLE_NOT_FOUND", message)
        .with_key("source_schema")
        .with_help("Correct `source_schema`, or the schema in the URL; letter case counts")
}

pub(crate) const QUERY_FAILED: &str = "QUERY_FAILED";

/// The database refused a statement, for a reason that `said` gives.
pub(crate) fn query_failed(said: &str) -> Error {
    Error::new(ErrorKind::Schema, QUERY_FAILED, format!("the database refused a query: {said}"))
        .with_help("If this names a part of `row_filter`, `deletion_condition`, `source_query` or `--where`, correct it there")
}

/// The database ended a statement that was under way, for a reason that `said` gives.
pub(crate) fn query_stopped(said: &str) -> Error {
    Error::new(ErrorKind::Connection, "QUERY_STOPPED", format!("the database stopped a query: {said}"))
        .with_help("Weir lifts the user's own time limits. Raise any that the URL's `options` or a proxy sets; if someone cancelled the query, run again")
}
