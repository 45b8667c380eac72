//! SQLite files, opened read-only.

mod catalog;
mod cursor;
mod file;
mod functions;
mod session;
mod times;

use std::path::{Component, Path, PathBuf};

use connector_core::{Error, ErrorKind, Result, async_trait};
use rusqlite::ErrorCode;
use sqlparser::dialect::SQLiteDialect;

use crate::config::databricks_sql::Flavor;
use crate::decoding::column::Column;
use crate::decoding::value::Value;
use crate::dialects::{Dialect, Session, TableName, query_failed};
use times::Unit;

#[derive(Clone)]
pub(crate) struct Sqlite {
    path: PathBuf,
    /// As the URL has it, so perhaps from the pipeline's folder.
    written_path: PathBuf,
    /// The URL says that nothing writes the file, so it needs no locks.
    is_immutable: bool,
    /// What a number in a time column counts, if the URL says.
    time_unit: Option<Unit>,
}

impl Sqlite {
    /// `rest` is what follows `sqlite:`.
    pub fn new(rest: &str, folder: &Path) -> Result<Self> {
        let whole = rest.strip_prefix("//").unwrap_or(rest);
        let (path, parameters) = match whole.rsplit_once('?') {
            // A file's own name may look like one with parameters.
            _ if folder.join(whole).exists() => (whole, ""),
            Some((path, parameters)) if parameters.contains('=') => {
                (path.strip_prefix("file:").unwrap_or(path), parameters)
            }
            _ => (whole, ""),
        };
        if path.is_empty() {
            return Err(
                Error::config("url", "the URL names no file").with_help("Write sqlite:shop.db")
            );
        }
        let parts = Path::new(path).components();
        let written_path = parts.filter(|part| *part != Component::CurDir).collect();
        let mut sqlite =
            Self { path: folder.join(path), written_path, is_immutable: false, time_unit: None };
        for (key, value) in parameters.split('&').filter_map(|pair| pair.split_once('=')) {
            match key {
                // The file is only ever read.
                "mode" | "uri" => {}
                "immutable" => sqlite.is_immutable = ["1", "true", "yes", "on"].contains(&value),
                "time_unit" => sqlite.time_unit = Some(Unit::named(value)?),
                _ => tracing::warn!("this parameter of the URL is ignored: {key}"),
            }
        }
        Ok(sqlite)
    }

    fn failed(&self, error: rusqlite::Error) -> Error {
        let (kind, code, help) = match error.sqlite_error_code() {
            Some(ErrorCode::CannotOpen | ErrorCode::NotADatabase | ErrorCode::ReadOnly) => (
                ErrorKind::NotFound,
                "DATABASE_NOT_FOUND",
                "Name a SQLite file that this user can read. If it has a -wal or -journal file, let the user write to its folder",
            ),
            Some(ErrorCode::DatabaseBusy) => {
                (ErrorKind::Connection, "DATABASE_LOCKED", "Run again, or put the file in WAL mode")
            }
            _ => {
                return query_failed(&match error {
                    rusqlite::Error::SqlInputError { msg, .. } => msg,
                    other => other.to_string(),
                });
            }
        };
        Error::new(kind, code, format!("cannot read {}: {error}", self.path.display()))
            .with_help(help)
            .with_retryable(kind == ErrorKind::Connection)
    }
}

#[async_trait]
impl Dialect for Sqlite {
    fn address(&self) -> String {
        std::path::absolute(&self.path).as_ref().unwrap_or(&self.path).display().to_string()
    }

    fn has_moved_from(&self, old_address: &str) -> bool {
        let old = Path::new(old_address);
        old.ends_with(&self.written_path) && matches!(old.try_exists(), Ok(false))
    }

    fn grammar(&self) -> &dyn sqlparser::dialect::Dialect {
        &SQLiteDialect {}
    }

    fn flavor(&self) -> Option<Flavor> {
        Some(Flavor::Sqlite)
    }

    fn ignores_case(&self) -> bool {
        true
    }

    fn locate(&self, name: TableName) -> TableName {
        TableName { catalog: None, schema: None, table: name.table }
    }

    fn literal(&self, value: &Value) -> String {
        let text = value.text();
        match value {
            Value::Boolean(_) | Value::Number(_) | Value::Float(_) => text,
            Value::Bytes(_) => format!("X'{text}'"),
            _ => format!("'{}'", text.split('\0').next().unwrap_or_default().replace('\'', "''")),
        }
    }

    fn compare(&self, column: &Column, sign: &str, value: &Value) -> String {
        cursor::compare(self, column, sign, value)
    }

    fn sort_key(&self, column: &Column) -> String {
        cursor::sort_key(&self.quote(&column.name), &column.kind)
    }

    fn highest(&self, table: &str, cursor: &Column, bound: &str) -> String {
        cursor::highest(self, table, cursor, bound)
    }

    fn create_index(&self, table: &TableName, column: &Column) -> String {
        let index = self.quote(&format!("weir_{}.{}", table.table, column.name));
        format!("CREATE INDEX {index} ON {} ({})", self.qualify(table), self.quote(&column.name))
    }

    async fn connect(&self, _catalog: Option<&str>) -> Result<Box<dyn Session>> {
        Ok(Box::new(session::SqliteSession::open(self.clone()).await?))
    }
}
