//! One connection to MySQL or MariaDB.

use std::time::Duration;

use connector_core::{Error, Result, async_trait};
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Row};

use super::catalog::{self, text};
use super::{MySql, types};
use crate::decoding::builder::Builder;
use crate::decoding::column::Column;
use crate::decoding::decoder::{Decoder, LEFT_OUT, value_too_long};
use crate::decoding::value::Value;
use crate::dialects::server::Step;
use crate::dialects::{
    Description, Dialect, Session, Split, TableName, schema_not_found, table_not_found,
};

/// How long the server waits for a client that is held up by its sink.
pub(super) const PATIENCE_SECONDS: usize = 86_400;
const ROWS_A_PART: u64 = 100_000;
/// Keeps how far the server's own zone is ahead, before the session takes UTC.
const NOTE_ZONE: &str = "SET @weir_ahead = TIMESTAMPDIFF(SECOND, UTC_TIMESTAMP(), NOW())";
const NO_SUCH_TABLE: u16 = 1146;
/// The warning for a result that was replaced by NULL, or by nothing, because of its length.
const RESULT_TOO_LONG: &str = "1301";

pub(super) struct MySqlSession {
    server: MySql,
    connection: Option<Conn>,
}

/// TIMESTAMP columns come in the session's zone, so that is UTC. The user's limits on a query are
/// lifted; of the comments with a version, MySQL runs the first and MariaDB the others.
fn begin(table: &str) -> String {
    format!(
        "SET NAMES utf8mb4; SET time_zone = '+00:00', sql_select_limit = {}, \
         net_write_timeout = {PATIENCE_SECONDS}, wait_timeout = {PATIENCE_SECONDS}, \
         sql_big_selects = 1 /*!50708 , max_execution_time = 0 */ \
         /*M!100101 , max_statement_time = 0 */ \
         /*M!100300 , idle_transaction_timeout = 0, idle_readonly_transaction_timeout = 0 */; \
         SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; \
         START TRANSACTION READ ONLY, WITH CONSISTENT SNAPSHOT; SELECT 1 FROM {table} LIMIT 0",
        u64::MAX
    )
}

impl MySqlSession {
    pub fn new(server: MySql, connection: Conn) -> Self {
        Self { server, connection: Some(connection) }
    }

    /// Runs statements in one round trip, and gives the rows of each.
    async fn run(&mut self, sql: &str) -> mysql_async::Result<Vec<Vec<Row>>> {
        let mut results = open(&mut self.connection)?.query_iter(sql).await?;
        let mut sets = Vec::new();
        while !results.is_empty() {
            sets.push(results.collect().await?);
        }
        results.drop_result().await?;
        Ok(sets)
    }

    fn failed(&self, error: mysql_async::Error) -> Error {
        self.server.failed(error, Step::Talk)
    }

    /// Fails if the server left a value out of the last query's result.
    async fn refuse_lost_values(&mut self) -> Result<()> {
        if self.connection.as_ref().is_none_or(|connection| connection.get_warnings() == 0) {
            return Ok(());
        }
        let sets = self.run("SHOW WARNINGS").await.map_err(|error| self.failed(error))?;
        let Some(lost) = sets.iter().flatten().find(|row| text(row, 1) == RESULT_TOO_LONG) else {
            return Ok(());
        };
        Err(value_too_long(format!("the server left out a value: {}", text(lost, 2))))
    }

    fn named(&self, name: Option<&str>) -> String {
        name.map_or("DATABASE()".to_owned(), |name| self.server.literal(&Value::Text(name.into())))
    }
}

fn open(connection: &mut Option<Conn>) -> mysql_async::Result<&mut Conn> {
    connection.as_mut().ok_or(mysql_async::DriverError::ConnectionClosed.into())
}

#[async_trait]
impl Session for MySqlSession {
    async fn tables(&mut self, schema: Option<&str>) -> Result<Vec<String>> {
        let sql = format!(
            "SELECT table_name FROM information_schema.tables WHERE table_schema = {} \
             AND table_type IN ('BASE TABLE', 'SYSTEM VERSIONED') ORDER BY 1",
            self.named(schema)
        );
        let sets = self.run(&sql).await.map_err(|error| self.failed(error))?;
        Ok(sets.iter().flatten().map(|row| text(row, 0)).collect())
    }

    async fn has_schema(&mut self, schema: Option<&str>) -> Result<bool> {
        let sql = format!(
            "SELECT schema_name FROM information_schema.schemata WHERE schema_name = {}",
            self.named(schema)
        );
        let sets = self.run(&sql).await.map_err(|error| self.failed(error))?;
        Ok(sets.iter().any(|rows| !rows.is_empty()))
    }

    async fn begin(&mut self, name: &TableName) -> Result<Description> {
        let sql = self.server.qualify(name);
        let place = format!(
            "table_schema = {} AND table_name = {}",
            self.named(name.schema.as_deref()),
            self.named(Some(&name.table))
        );
        let statements =
            format!("{NOTE_ZONE}; {}; {}", begin(&sql), catalog::queries(&sql, &place));
        let sets = match self.run(&statements).await {
            Err(mysql_async::Error::Server(refusal)) if refusal.code == NO_SUCH_TABLE => {
                return Err(table_not_found(name, &self.tables(name.schema.as_deref()).await?));
            }
            sets => sets.map_err(|error| self.failed(error))?,
        };
        catalog::describe(&self.server, name, &sets)
    }

    async fn begin_query(&mut self, name: &TableName, from: &str) -> Result<Description> {
        let mut statements = format!("{NOTE_ZONE}; {}; SELECT {}", begin("DUAL"), catalog::CLOCKS);
        if let Some(schema) = &name.schema {
            if !self.has_schema(Some(schema)).await? {
                return Err(schema_not_found(name));
            }
            statements = format!("USE {}; {statements}", self.server.quote(schema));
        }
        let sets = self.run(&statements).await.map_err(|error| self.failed(error))?;
        let clocks = sets.last().and_then(|rows| catalog::clocks(rows.first()?, 0));
        let clocks = clocks.ok_or_else(|| Error::internal("the server did not tell the time"))?;
        let columns = self.columns(&format!("SELECT * FROM {from}")).await?;
        Ok(Description::of_view(name, from, columns, clocks))
    }

    async fn columns(&mut self, query: &str) -> Result<Vec<Column>> {
        let prepared = async { open(&mut self.connection)?.prep(query).await };
        let prepared = prepared.await.map_err(|error| self.failed(error))?;
        Ok(prepared.columns().iter().map(types::of_result).collect())
    }

    /// Connections cannot share a snapshot here, so the parts are ranges of the key: no key is then
    /// read twice, and a row that changes meanwhile is found like any later change.
    async fn split(&mut self, table: &Description, key: Option<&Column>) -> Result<Split> {
        let is_large = table.estimated_rows.is_some_and(|rows| rows > ROWS_A_PART);
        let Some(key) = key.filter(|_| is_large) else { return Ok(Split::default()) };
        let (name, value) = (self.server.quote(&key.name), self.server.select(key));
        let (mut parts, mut rest) = (Vec::new(), "1 = 1".to_owned());
        loop {
            let sql = format!(
                "SELECT {value} AS weir_0 FROM {} WHERE {rest} ORDER BY {name} LIMIT 1 OFFSET {ROWS_A_PART}",
                table.sql
            );
            let row = async { open(&mut self.connection)?.exec_first::<Row, _, _>(sql, ()).await };
            let Some(row) = row.await.map_err(|error| self.failed(error))? else { break };
            let mut builder = Builder::new(&key.kind, 1);
            types::push(row.as_ref(0), &mut builder).ok();
            // A value that was cut short might not be above the last bound.
            let bound = Value::first(&builder.finish(), &key.kind).filter(Value::is_whole);
            let Some(bound) = bound.map(|bound| self.server.literal(&bound)) else { break };
            parts.push(format!("{rest} AND {name} <= {bound}"));
            rest = format!("{name} > {bound}");
        }
        parts.push(rest);
        Ok(Split { parts, snapshot: String::new() })
    }

    async fn join(&mut self, table: &Description, _snapshot: &str) -> Result<()> {
        // An ALTER TABLE that waits for the first connection would hold this one up for ever.
        let sql = format!("SET lock_wait_timeout = 1; {}", begin(&table.sql));
        self.run(&sql).await.map(drop).map_err(|error| self.failed(error))
    }

    async fn read(&mut self, sql: &str, mut decoder: Decoder) -> Result<()> {
        let failed = |error| self.server.failed(error, Step::Talk);
        let connection = open(&mut self.connection).map_err(failed)?;
        let mut rows = connection.exec_iter(sql, ()).await.map_err(failed)?;
        while let Some(row) = rows.next().await.map_err(failed)? {
            let is_full = decoder.row(|at, column, builder| match row.as_ref(at) {
                // No JSON value has an empty text.
                Some(mysql_async::Value::Bytes(text))
                    if text.is_empty() && column.declared == "json" =>
                {
                    Err(LEFT_OUT)
                }
                value => types::push(value, builder),
            });
            if is_full {
                decoder.flush().await?;
            }
        }
        rows.drop_result().await.map_err(failed)?;
        self.refuse_lost_values().await?;
        decoder.flush().await
    }

    async fn close(&mut self) {
        if let Some(connection) = self.connection.take() {
            tokio::time::timeout(Duration::from_secs(1), connection.disconnect()).await.ok();
        }
    }
}
