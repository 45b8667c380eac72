//! One connection to PostgreSQL.

use std::pin::pin;
use std::sync::atomic::Ordering;
use std::time::Duration;

use connector_core::{Error, Result, async_trait};
use futures::TryStreamExt;
use tokio::task::JoinSet;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, SimpleQueryMessage};

use super::bundling::unbundle;
use super::result::{self, ResultColumns};
use super::{Postgres, catalog, text, wire};
use crate::decoding::column::Column;
use crate::decoding::decoder::Decoder;
use crate::dialects::server::Step;
use crate::dialects::{
    Description, Dialect, Session, Split, TableName, schema_not_found, table_not_found,
};

const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";
/// Values read as text must not depend on the role.
const SETTINGS: &str = "SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO'; \
    SET LOCAL IntervalStyle = 'postgres'; SET LOCAL extra_float_digits = 3; \
    SET LOCAL bytea_output = 'hex'; SET LOCAL standard_conforming_strings = on; \
    SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL jit = off";
/// The server would refuse such a database's text unless it is UTF-8, without saying where it is.
const UNCHECKED_TEXT: &str = "SELECT WHERE CASE current_setting('server_encoding') \
    WHEN 'SQL_ASCII' THEN set_config('client_encoding', 'SQL_ASCII', true) = '' END";
/// A role's limits, which a long read or a slow sink would run into. The last came with version 17.
const TIME_LIMITS: [&str; 3] = ["statement_timeout", "lock_timeout", "transaction_timeout"];
const CONTROL_FILE: &str = "SELECT system_identifier || ' ' || timeline_id \
    FROM pg_control_system(), pg_control_checkpoint()";
/// How long a connection that is not needed may keep a read or its end waiting.
const PATIENCE: Duration = Duration::from_secs(1);
/// 8 MiB of the table.
const PAGES_A_PART: u64 = 1024;

pub(super) struct PostgresSession {
    server: Postgres,
    client: Option<Client>,
    /// Drives the socket, until it is dropped.
    driver: JoinSet<()>,
    /// The size of the table or its largest partition, if it can be read by ranges of pages.
    pages: u64,
    /// The table's rows have versions and places that this user may see.
    is_heap: bool,
    /// Text is converted from the encoding that the user named.
    transcodes: bool,
    state: State,
}

#[derive(PartialEq)]
enum State {
    Idle,
    InTransaction,
    /// A request has not been answered in full, so another would have to wait.
    Busy,
}

impl PostgresSession {
    pub fn new(server: Postgres, client: Client, connection: impl Future + Send + 'static) -> Self {
        let mut driver = JoinSet::new();
        driver.spawn(async move { drop(connection.await) });
        Self {
            server,
            client: Some(client),
            driver,
            pages: 0,
            is_heap: false,
            transcodes: false,
            state: State::Idle,
        }
    }

    fn client(&self) -> Result<&Client> {
        self.client.as_ref().ok_or_else(|| Error::internal("the session is closed"))
    }

    /// Runs statements in one round trip, and gives the first value of each row.
    pub async fn values(&self, sql: &str) -> Result<Vec<String>> {
        let messages = self.client()?.simple_query(sql).await;
        Ok(first_values(&messages.map_err(|error| self.server.failed(error))?))
    }

    /// The statements that prepare a transaction. None of them gives a row.
    fn settings(&self) -> String {
        let options = self.server.parameters.get("options").unwrap_or_default().replace('-', "_");
        let mut statements = vec![SETTINGS.to_owned(), UNCHECKED_TEXT.to_owned()];
        for limit in TIME_LIMITS.into_iter().filter(|limit| !options.contains(limit)) {
            statements.push(format!(
                "SELECT WHERE CASE WHEN current_setting('{limit}', true) <> '0' \
                 THEN set_config('{limit}', '0', true) = '' END"
            ));
        }
        statements.join("; ")
    }

    /// Makes any schema of `name` the whole search path, so that no other's table can stand in for a
    /// missing one. Gives the schema that is searched first.
    async fn enter_schema(&self, name: &TableName) -> Result<Option<String>> {
        let mut sql = "SELECT current_schema()".to_owned();
        if let Some(schema) = &name.schema {
            sql = format!("SET LOCAL search_path = {}; {sql}", self.server.quote(schema));
        }
        let first = self.values(&sql).await?.pop();
        if name.schema.is_some() && first != name.schema {
            return Err(schema_not_found(name));
        }
        Ok(first)
    }

    /// The server's identifier and timeline. Hosted servers and careful owners refuse to tell them.
    async fn control_file(&self) -> Result<Option<String>> {
        if self.server.hides_control_file.load(Ordering::Relaxed) {
            return Ok(None);
        }
        match self.values(CONTROL_FILE).await {
            Ok(mut values) => Ok(values.pop()),
            Err(error) if error.is_retryable() => Err(error),
            Err(error) => {
                tracing::debug!("going on without the control file: {error}");
                self.server.hides_control_file.store(true, Ordering::Relaxed);
                Ok(None)
            }
        }
    }
}

fn first_values(messages: &[SimpleQueryMessage]) -> Vec<String> {
    let value = |message: &SimpleQueryMessage| match message {
        SimpleQueryMessage::Row(row) => row.try_get(0).ok()?.map(str::to_owned),
        _ => None,
    };
    messages.iter().filter_map(value).collect()
}

#[async_trait]
impl Session for PostgresSession {
    async fn tables(&mut self, schema: Option<&str>) -> Result<Vec<String>> {
        let schema = schema.map_or("current_schema()".to_owned(), text);
        self.values(&format!(
            "SELECT relname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace \
             WHERE nspname = {schema} AND relkind IN ('r', 'p') AND NOT relispartition ORDER BY 1"
        ))
        .await
    }

    async fn has_schema(&mut self, schema: Option<&str>) -> Result<bool> {
        let schema = schema.map_or("current_schema()".to_owned(), text);
        let sql = format!("SELECT nspname FROM pg_namespace WHERE nspname = {schema}");
        Ok(!self.values(&sql).await?.is_empty())
    }

    async fn begin(&mut self, name: &TableName) -> Result<Description> {
        let table = self.server.qualify(name);
        let control_file = self.control_file().await?;
        // The empty read checks the right to SELECT, and holds off changes to the table's definition.
        let sql = format!(
            "{BEGIN}; SELECT to_json(localtimestamp); {}; SELECT FROM {table} LIMIT 0; {}",
            self.settings(),
            catalog::query(&table)
        );
        self.state = State::InTransaction;
        let missing = [SqlState::UNDEFINED_TABLE, SqlState::INVALID_SCHEMA_NAME];
        let answers = match self.client()?.simple_query(&sql).await {
            Ok(messages) => first_values(&messages),
            Err(error) if error.code().is_some_and(|code| missing.contains(code)) => {
                self.values("ROLLBACK").await?;
                self.state = State::Idle;
                return Err(table_not_found(name, &self.tables(name.schema.as_deref()).await?));
            }
            Err(error) => return Err(self.server.failed(error)),
        };
        let mut found = catalog::Table::parse(&table, &answers)?;
        if let Some(sql) = found.policies_query() {
            found.policies = self.values(&sql).await?.pop();
        }
        if let Some(sql) = found.nested_types_query() {
            found.nested_types = self.values(&sql).await?.concat();
        }
        self.pages = found.pages_to_split();
        self.is_heap = found.is_heap;
        self.transcodes = found.is_unencoded() && self.server.encoding().is_some();
        found.describe(table, control_file, self.server.encoding())
    }

    async fn begin_query(&mut self, name: &TableName, from: &str) -> Result<Description> {
        let sql = format!(
            "{BEGIN}; SELECT to_json(localtimestamp); {}; SELECT to_json(clock_timestamp())",
            self.settings()
        );
        self.state = State::InTransaction;
        let clocks = self.values(&sql).await?;
        let clocks = clocks.iter().rev().flat_map(|clock| catalog::time(clock.trim_matches('"')));
        let clocks = clocks.collect::<Vec<_>>().try_into();
        let clocks = clocks.map_err(|_| Error::internal("the server did not tell the time"))?;
        let name = TableName { schema: self.enter_schema(name).await?, ..name.clone() };
        let columns = self.columns(&format!("SELECT * FROM {from}")).await?;
        let mut table = Description::of_view(&name, from, columns, clocks);
        table.row_security = self.values(&result::policies_query()).await?.pop();
        Ok(table)
    }

    async fn columns(&mut self, query: &str) -> Result<Vec<Column>> {
        let prepared = self.client()?.prepare(query).await;
        let prepared = prepared.map_err(|error| self.server.failed(error))?;
        if prepared.columns().is_empty() {
            return Ok(Vec::new());
        }
        let answer = self.values(&result::query(prepared.columns())).await?.concat();
        let found = ResultColumns::parse(&answer)?;
        self.transcodes = found.is_unencoded() && self.server.encoding().is_some();
        Ok(found.columns(self.server.encoding()))
    }

    fn system_columns(&self) -> &'static [&'static str] {
        if self.is_heap { &["xmin", "ctid"] } else { &[] }
    }

    async fn split(&mut self, _table: &Description, _key: Option<&Column>) -> Result<Split> {
        let count = self.pages.div_ceil(PAGES_A_PART);
        if count < 2 {
            return Ok(Split::default());
        }
        let part = |at: u64| {
            let from = format!("ctid >= '({},0)'", at * PAGES_A_PART);
            if at + 1 == count {
                from
            } else {
                format!("{from} AND ctid < '({},0)'", (at + 1) * PAGES_A_PART)
            }
        };
        let snapshot = self.values("SELECT pg_export_snapshot()").await?.concat();
        Ok(Split { parts: (0..count).map(part).collect(), snapshot })
    }

    async fn join(&mut self, table: &Description, snapshot: &str) -> Result<()> {
        // An ALTER TABLE that waits for the first connection would hold this one up for ever.
        let sql = format!(
            "{BEGIN}; SET TRANSACTION SNAPSHOT {}; {}; SET LOCAL lock_timeout = '1s'; \
             SELECT FROM {} LIMIT 0",
            text(snapshot),
            self.settings(),
            table.sql
        );
        // So would a pooler that has no other connection to give.
        self.state = State::Busy;
        let Ok(joined) = tokio::time::timeout(PATIENCE, self.values(&sql)).await else {
            return Err(self.server.address.failed(Step::Port, "no connection is free"));
        };
        self.state = State::InTransaction;
        joined.map(drop)
    }

    async fn read(&mut self, sql: &str, mut decoder: Decoder) -> Result<()> {
        if self.transcodes && !sql.is_ascii() {
            let message = "with `client_encoding`, names and predicates must be ASCII";
            return Err(Error::config("url", message).with_help(
                r"Write any other letter as its byte in that encoding, as in E'caf\xe9'",
            ));
        }
        self.state = State::Busy;
        let failed = |error| self.server.failed(error);
        let copy = format!("COPY ({sql}) TO STDOUT (FORMAT binary)");
        let mut messages = pin!(self.client()?.copy_out(&copy).await.map_err(failed)?);
        let mut rows = wire::CopyRows::default();
        while let Some(bundle) = messages.try_next().await.map_err(failed)? {
            for message in unbundle(&bundle) {
                if rows.take(message, &mut decoder)? {
                    decoder.flush().await?;
                }
            }
        }
        self.state = State::InTransaction;
        rows.finish()?;
        decoder.flush().await
    }

    async fn close(&mut self) {
        // A pooler throws away a connection that is left in a transaction.
        if self.state == State::InTransaction {
            tokio::time::timeout(PATIENCE, self.values("ROLLBACK")).await.ok();
        }
        self.client = None;
        tokio::time::timeout(PATIENCE, self.driver.join_next()).await.ok();
    }
}
