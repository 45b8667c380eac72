//! Begins a read, and describes what it reads: a table or a query, with its computed columns.

use std::sync::Arc;

use connector_core::{Error, ErrorKind, Result};

use crate::config::Settings;
use crate::decoding::column::Column;
use crate::dialects::{Description, Dialect, QUERY_FAILED, Session, TableName};
use crate::planning::computed;

/// Gives the settings too, with their predicates spelt for the table as it is now.
pub(super) async fn describe(
    session: &mut dyn Session,
    dialect: &dyn Dialect,
    settings: &Settings,
) -> Result<(Description, Arc<Settings>)> {
    let mut table = match &settings.query {
        Some(query) => describe_query(session, settings, query).await?,
        None => session.begin(&settings.table).await.map_err(|error| advise(error, settings))?,
    };
    let mut settings = settings.clone();
    let predicates = [&mut settings.filter, &mut settings.deletion, &mut settings.range];
    for predicate in predicates.into_iter().flatten() {
        predicate.bind(&table.columns, &settings.types, session, dialect).await?;
    }
    if !settings.expressions.is_empty() {
        let places = computed::places(&settings, &table)?;
        let query = computed::probe(&settings, &table, dialect);
        let results = session.columns(&query).await.map_err(|error| {
            if error.code() != QUERY_FAILED {
                return error;
            }
            error.with_help(
                "Correct it in `column_expressions`, or in the predicate that has that part",
            )
        })?;
        computed::replace_columns(&settings, &mut table, &places, results);
    }
    Ok((table, Arc::new(settings)))
}

async fn describe_query(
    session: &mut dyn Session,
    settings: &Settings,
    query: &str,
) -> Result<Description> {
    let name = TableName { schema: settings.query_schema.clone(), ..settings.table.clone() };
    let table = session.begin_query(&name, &format!("{query} AS source_query")).await?;
    for (at, Column { name, .. }) in table.columns.iter().enumerate() {
        if table.columns[..at].iter().any(|other| other.name == *name) {
            let message = format!("`source_query` gives two columns called {name:?}");
            return Err(Error::new(ErrorKind::Schema, "DUPLICATE_COLUMN", message)
                .with_key("source_query")
                .with_help("Name one of them otherwise, with AS"));
        }
    }
    Ok(table)
}

/// Nobody asked for a pattern's table by name, so it may not be wanted.
fn advise(error: Error, settings: &Settings) -> Error {
    if settings.is_found && error.kind() == ErrorKind::Denied {
        return error.with_help("Grant the user SELECT on it, or list it in `exclude_tables`");
    }
    error
}
