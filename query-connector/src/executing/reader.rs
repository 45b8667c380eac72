//! Runs a pass's queries on other tasks, and over several connections when a table is large.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{Int64Type, Schema};
use connector_core::{CancellationToken, Error, Position, Result};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::describing::describe;
use crate::Start;
use crate::config::Settings;
use crate::decoding::column::{Column, Kind};
use crate::decoding::decoder::{Decoder, Output};
use crate::dialects::Session;
use crate::dialects::database::{Connection, Database};
use crate::executing::sql::{Rows, Sql};
use crate::planning::state::Stored;
use crate::planning::table_schema::{TableSchema, cursor_name};

/// A connection inside the transaction that described the table.
pub(crate) struct Reader {
    pub database: Database,
    pub schema: Arc<TableSchema>,
    /// None once it is closed.
    connection: Mutex<Option<Arc<Connection>>>,
}

/// A read under way. Dropping it stops the read.
pub(crate) struct Batches {
    batches: mpsc::Receiver<Result<RecordBatch>>,
    tasks: JoinSet<()>,
    schema: Arc<TableSchema>,
}

/// Queries that any connection may take. They are taken in order, so that rows which are stored
/// together land together.
#[derive(Clone)]
struct Work {
    queries: Arc<Mutex<VecDeque<String>>>,
    output: Arc<Output>,
    batches: mpsc::Sender<Result<RecordBatch>>,
    /// Cancelled once a connection has found no query left.
    is_taken: CancellationToken,
}

impl Reader {
    /// Describes the table, and gives the state in `position` too. `destination` is the schema of the
    /// table that it lands in, if that can be read back.
    pub async fn begin(
        database: &Database,
        settings: &Arc<Settings>,
        start: Start,
        position: Option<&Position>,
        destination: Option<&Schema>,
    ) -> Result<(Self, Option<Stored>)> {
        if position.is_none() {
            refuse_held_table(database, settings).await?;
        }
        // A fault in the settings comes first, even if there is no table to help mend it.
        let or_settings = |error| cursor_name(settings).err().unwrap_or(error);
        let mut connection = database.connect(&settings.table).await.map_err(or_settings)?;
        let session = connection.session.get_mut();
        let described = describe(session.as_mut(), database.dialect(), settings).await;
        let begun = described.map_err(or_settings).and_then(|(table, settings)| {
            let mut stored = match position {
                Some(position) => Stored::read(position, &table.name, start)?,
                None => None,
            };
            if let Some(Stored::Current(state)) = &mut stored
                && let Some(address) = &mut state.address
                && database.dialect().has_moved_from(address)
            {
                *address = database.dialect().address();
            }
            let is_stored_as_text = |column: &Column| {
                start != Start::FullRefresh
                    && stored.as_ref().is_some_and(|stored| stored.has_as_text(column, destination))
            };
            let schema = TableSchema::new(settings, table, is_stored_as_text)?;
            if position.is_none() {
                schema.refuse_misspelt_exclusions()?;
            }
            Ok((schema, stored))
        });
        if begun.is_err() {
            session.close().await;
        }
        let (mut schema, stored) = begun?;
        if schema.has_expressions() {
            schema.read_through_expressions(database.dialect(), session.system_columns());
        }
        let connection = Mutex::new(Some(Arc::new(connection)));
        Ok((Self { database: database.clone(), schema: Arc::new(schema), connection }, stored))
    }

    pub fn sql(&self) -> Sql<'_> {
        Sql { dialect: self.database.dialect(), schema: &self.schema }
    }

    /// See [`Session::server`].
    pub async fn server(&self) -> Result<Option<String>> {
        self.connection()?.session.lock().await.server().await
    }

    /// The sum of what a query counts in each part of the table.
    pub async fn count(&self, sql: impl Fn(&Rows) -> String) -> Result<u64> {
        let column = Column::new("count", "bigint", Kind::Int64);
        let output = Output::new(&self.schema.name, vec![column], Vec::new());
        let mut parts = self.scan(sql, output).await?;
        let mut sum = 0;
        while let Some(part) = parts.next().await? {
            sum += part.column(0).as_primitive::<Int64Type>().value(0) as u64;
        }
        Ok(sum)
    }

    /// The values of a query for one column and at most one row.
    pub async fn value(&self, sql: String, column: &Column) -> Result<Option<ArrayRef>> {
        let output = Output::new(&self.schema.name, vec![column.clone()], Vec::new());
        let mut batches = self.query(sql, output)?;
        let first = batches.next().await?;
        batches.next().await?;
        Ok(first.map(|batch| batch.column(0).clone()))
    }

    pub fn query(&self, sql: String, output: Arc<Output>) -> Result<Batches> {
        Ok(self.start(vec![sql], output)?.0)
    }

    /// A query that looks at the whole table; `sql` spells it for one part.
    pub async fn scan(
        &self,
        sql: impl Fn(&Rows) -> String,
        output: Arc<Output>,
    ) -> Result<Batches> {
        let schema = &self.schema;
        let cores = std::thread::available_parallelism().map_or(2, |cores| cores.get().max(2));
        let permits: Vec<_> = (1..cores).map_while(|_| self.database.spare()).collect();
        if permits.is_empty() || schema.is_ranked() {
            return self.query(sql(&Rows::All), output);
        }
        let leading = schema.naming.first().map(|at| &schema.columns[*at].name);
        let key = schema.table.columns.iter().find(|column| {
            Some(&column.name) == leading
                && column.ordered
                && !column.nullable
                && schema.is_indexed(column)
        });
        let split = self.connection()?.session.lock().await.split(&schema.table, key).await?;
        if split.parts.len() < 2 {
            return self.query(sql(&Rows::All), output);
        }
        let helpers = split.parts.len() - 1;
        let queries = split.parts.into_iter().map(|part| sql(&Rows::Where(part))).collect();
        let (mut batches, work) = self.start(queries, output)?;
        for permit in permits.into_iter().take(helpers) {
            let (database, schema) = (self.database.clone(), schema.clone());
            let (work, snapshot) = (work.clone(), split.snapshot.clone());
            batches.tasks.spawn(async move {
                let join = async {
                    let mut connection =
                        database.connect_in(permit, &schema.settings.table).await?;
                    let session = connection.session.get_mut();
                    let joined = session.join(&schema.table, &snapshot).await;
                    if joined.is_err() {
                        session.close().await;
                    }
                    joined.map(|()| connection)
                };
                // A pooler can keep this waiting, and the read must not wait with it.
                match work.is_taken.run_until_cancelled(join).await {
                    Some(Ok(mut connection)) => {
                        let session = connection.session.get_mut();
                        work.run(session.as_mut()).await;
                        session.close().await;
                    }
                    Some(Err(error)) => {
                        tracing::debug!(
                            "{}: reading with one connection fewer: {error}",
                            schema.name
                        );
                    }
                    None => {}
                }
            });
        }
        Ok(batches)
    }

    fn start(&self, queries: Vec<String>, output: Arc<Output>) -> Result<(Batches, Work)> {
        let (sender, batches) = mpsc::channel(2);
        let work = Work {
            queries: Arc::new(Mutex::new(queries.into())),
            output,
            batches: sender,
            is_taken: CancellationToken::new(),
        };
        let (mut tasks, own, connection) = (JoinSet::new(), work.clone(), self.connection()?);
        tasks.spawn(async move { own.run(connection.session.lock().await.as_mut()).await });
        Ok((Batches { batches, tasks, schema: self.schema.clone() }, work))
    }

    /// Ends the transaction, and makes room for another table.
    pub async fn close(&self) {
        let connection = self.connection.lock().unwrap_or_else(PoisonError::into_inner).take();
        if let Some(connection) = connection {
            connection.session.lock().await.close().await;
        }
    }

    fn connection(&self) -> Result<Arc<Connection>> {
        let connection = self.connection.lock().unwrap_or_else(PoisonError::into_inner).clone();
        connection.ok_or_else(|| Error::internal("the read has been closed"))
    }
}

async fn refuse_held_table(database: &Database, settings: &Settings) -> Result<()> {
    let hold = match &settings.lookalikes {
        Some(others) if settings.hold.is_none() => others.hold(database, settings).await?,
        _ => settings.hold.clone(),
    };
    match hold {
        Some(hold) => Err(hold.refusal(&format!("{}: it is not loaded", settings.table))),
        None => Ok(()),
    }
}

impl Work {
    async fn run(&self, session: &mut dyn Session) {
        let next = || self.queries.lock().unwrap_or_else(PoisonError::into_inner).pop_front();
        while let Some(sql) = next() {
            let decoder = Decoder::new(self.output.clone(), self.batches.clone());
            if let Err(error) = session.read(&sql, decoder).await {
                self.batches.send(Err(error)).await.ok();
                return;
            }
        }
        self.is_taken.cancel();
    }
}

impl Batches {
    pub async fn next(&mut self) -> Result<Option<RecordBatch>> {
        if let Some(batch) = self.batches.recv().await {
            return batch.map(Some).map_err(|error| self.schema.without_values(error));
        }
        // A task that died must not pass for the end of the table.
        while let Some(ended) = self.tasks.join_next().await {
            ended.map_err(|cause| Error::internal("a read ended early").with_source(cause))?;
        }
        Ok(None)
    }
}
