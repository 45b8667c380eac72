//! One Spark session. Spark has no transactions, so each query sees the table as it is then.

use arrow::util::display::array_value_to_string;
use chrono::NaiveDateTime;
use connect_client::{DataFrame, SparkSession};
use connector_core::{Error, ErrorKind, Result, async_trait};

use super::{failed, qualify, quote, types};
use crate::decoding::column::Column;
use crate::decoding::decoder::Decoder;
use crate::dialects::{Description, Session, TableName, table_not_found};

const CLOCKS: &str = "SELECT convert_timezone('UTC', localtimestamp()), localtimestamp()";
/// While this is on, Spark replaces `${…}` anywhere in a statement, even in a quoted name.
const SUBSTITUTE: &str = "spark.sql.variable.substitute";

pub(super) struct Catalog {
    spark: SparkSession,
    name: Option<String>,
    /// The server did not let [`SUBSTITUTE`] be turned off.
    may_substitute: bool,
}

impl Catalog {
    pub async fn open(spark: SparkSession, name: Option<&str>) -> Result<Self> {
        let may_substitute = match spark.conf().set(SUBSTITUTE, false).await {
            Ok(()) => false,
            Err(error) if error.is_refused_setting() => true,
            Err(error) => return Err(failed(error)),
        };
        Ok(Self { spark, name: name.map(str::to_owned), may_substitute })
    }

    async fn query(&self, sql: &str) -> Result<DataFrame> {
        if self.may_substitute && sql.contains("${") {
            let message = format!(
                "a name or a condition holds `${{`, which Spark would replace, and the server refuses to turn off {SUBSTITUTE}"
            );
            return Err(Error::new(ErrorKind::Unsupported, "SPARK_SETTING_REFUSED", message).with_help(
                "Read a view that gives other names, or a server that takes that setting. In a condition, write '$' || '{'",
            ));
        }
        self.spark.sql(sql).await.map_err(failed)
    }

    async fn describe(&mut self, name: &TableName, from: &str) -> Result<Description> {
        let columns = self.columns(&format!("SELECT * FROM {from}")).await?;
        let clocks = self.rows::<2>(CLOCKS).await?.concat();
        let clocks: Vec<NaiveDateTime> = clocks.iter().flat_map(|clock| clock.parse()).collect();
        let clocks =
            clocks.try_into().map_err(|_| Error::internal("Spark did not tell the time"))?;
        Ok(Description::of_view(name, from, columns, clocks))
    }

    /// A small result, as text.
    async fn rows<const N: usize>(&self, sql: &str) -> Result<Vec<[String; N]>> {
        let frame = self.query(sql).await?;
        let mut rows = Vec::new();
        for batch in frame.collect().await.map_err(failed)? {
            for row in 0..batch.num_rows() {
                let values =
                    batch.columns().iter().take(N).map(|all| array_value_to_string(all, row));
                let values: Vec<_> = values.collect::<Result<_, _>>()?;
                rows.push(
                    values.try_into().map_err(|_| Error::internal("Spark left out a column"))?,
                );
            }
        }
        Ok(rows)
    }
}

#[async_trait]
impl Session for Catalog {
    async fn tables(&mut self, schema: Option<&str>) -> Result<Vec<String>> {
        let place = qualify(self.name.as_deref().into_iter().chain(schema));
        let within = if place.is_empty() { "" } else { "IN" };
        let rows = self.rows::<3>(&format!("SHOW TABLES {within} {place}")).await?;
        let names: Vec<_> = rows
            .into_iter()
            .filter(|[.., temporary]| temporary == "false")
            .map(|[_, name, _]| name)
            .collect();
        // A Spark sink's journal is no table of the user's.
        let is_journal = |name: &str| {
            name.strip_suffix("_weir").is_some_and(|table| names.iter().any(|name| name == table))
        };
        Ok(names.iter().filter(|name| !is_journal(name)).cloned().collect())
    }

    async fn begin(&mut self, name: &TableName) -> Result<Description> {
        let sql = qualify(name.catalog.iter().chain(&name.schema).chain([&name.table]));
        // Like a view, it shows no indexes, whatever lies behind it.
        match self.describe(name, &sql).await {
            Err(error) if error.to_string().contains("[TABLE_OR_VIEW_NOT_FOUND]") => {
                let tables = self.tables(name.schema.as_deref()).await.unwrap_or_default();
                Err(table_not_found(name, &tables))
            }
            described => described,
        }
    }

    async fn begin_query(&mut self, name: &TableName, from: &str) -> Result<Description> {
        if let Some(catalog) = &name.catalog {
            self.rows::<0>(&format!("SET CATALOG {}", quote(catalog))).await?;
        }
        if let Some(schema) = &name.schema {
            self.rows::<0>(&format!("USE SCHEMA {}", quote(schema))).await?;
        }
        self.describe(name, from).await
    }

    async fn columns(&mut self, query: &str) -> Result<Vec<Column>> {
        let rows = self.rows(&format!("DESCRIBE QUERY {query}")).await?;
        Ok(rows.iter().map(|[name, declared]| types::column(name, declared)).collect())
    }

    async fn server(&mut self) -> Result<Option<String>> {
        self.spark.server_id().await.map_err(failed)
    }

    async fn read(&mut self, sql: &str, decoder: Decoder) -> Result<()> {
        let mut batches = self.query(sql).await?.stream().map_err(failed)?;
        while let Some(batch) = batches.next_batch().await.map_err(failed)? {
            decoder.batch(&batch).await?;
        }
        Ok(())
    }

    async fn close(&mut self) {
        self.spark.stop().await.ok();
    }
}
