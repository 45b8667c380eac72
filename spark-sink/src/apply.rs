//! Applies one commit's changes to the table, in one statement.

use connect_client::SaveMode;
use connector_core::{Changes, END_AT, Error, ErrorKind, QUEUE_ORDER, Result, START_AT};

use crate::columns::find;
use crate::name::{list, quote};
use crate::record::CommitPlan;
use crate::server::{Once, Server, failed};
use crate::target::Table;

pub(crate) struct Apply<'a> {
    pub server: &'a Server,
    pub plan: &'a CommitPlan,
    /// A query; see [`staging`](crate::staging).
    pub changes: &'a str,
    pub once: Option<Once<'a>>,
}

impl Apply<'_> {
    /// `known` is the number of changes, if the caller has counted them.
    pub async fn to(&self, table: &mut Table, known: Option<u64>) -> Result<Changes> {
        let plan = self.plan;
        if let (Some(migration), Some(once)) = (&plan.migration, self.once) {
            migration.apply(self.server, table, &plan.stored(), once).await?;
        }
        if known == Some(0) && !plan.replaces {
            return Ok(Changes::default());
        }
        if self.values(table).is_err() {
            // The commit may be a rival's, who has given a struct more fields.
            table.refresh(self.server).await?;
        }
        if let (Some(sequence_by), Some(_)) = (&plan.sequence_by, &plan.sequence) {
            let statement = self.merge_placed_versions(table, sequence_by)?;
            self.server.once(self.once, self.server.execute(&statement)).await?;
            return Ok(Changes::default());
        }
        let effects = self.effects(table, &self.values(table)?);
        let mut sum = self.count(&effects, known).await?;
        if plan.replaces {
            // Replacing its rows is also the cure for a table whose files are damaged.
            match self.current_rows(table).await {
                Ok(rows) => sum.deleted += rows,
                Err(error) => tracing::warn!("the old rows are not counted as deleted: {error}"),
            }
        }
        if sum == Changes::default() && !plan.replaces {
            return Ok(sum);
        }
        let name = &table.name;
        let rows = self.new_rows(&effects);
        if plan.replaces && plan.stored() != table.columns {
            self.replace_columns_and_rows(table, &rows).await?;
            return Ok(sum);
        }
        // Without `once`, only a MERGE is harmless when it is repeated.
        let only_inserts = sum.updated + sum.deleted == 0 && self.once.is_some();
        let statement = if plan.replaces {
            format!("INSERT OVERWRITE {name} {rows}")
        } else if plan.keys.is_empty() || only_inserts {
            format!("INSERT INTO {name} ({}) {rows}", self.stored_names())
        } else if plan.sequence.is_none() {
            self.merge_latest(table, &effects)
        } else {
            self.merge_versions(table, &effects)
        };
        self.server.once(self.once, self.server.execute(&statement)).await?;
        Ok(sum)
    }

    async fn current_rows(&self, table: &Table) -> Result<u64> {
        let mut count = format!("SELECT count(*) FROM {}", table.name);
        if table.is_history() {
            count += &format!(" WHERE {END_AT} IS NULL");
        }
        let [rows] = self.server.counts(&count).await?;
        Ok(rows)
    }

    async fn count(&self, effects: &str, known: Option<u64>) -> Result<Changes> {
        let mut sum = Changes::default();
        if self.plan.keys.is_empty()
            && let Some(rows) = known
        {
            sum.inserted = rows;
            return Ok(sum);
        }
        let counts = format!(
            "SELECT count_if(effect = 'insert'), count_if(effect = 'update'), count_if(effect = 'delete'), count_if(late) FROM ({effects})"
        );
        [sum.inserted, sum.updated, sum.deleted, sum.late] = self.server.counts(&counts).await?;
        Ok(sum)
    }

    /// A query for the rows that the table gains, under its own names.
    fn new_rows(&self, effects: &str) -> String {
        let mut values = self.plan.each(|at| format!("c{at} AS {}", self.name(at)));
        if self.plan.sequence.is_some() {
            values += &format!(", {START_AT}, {END_AT}");
        }
        format!("SELECT {values} FROM ({effects}) WHERE effect IN ('insert', 'update')")
    }

    /// No SQL statement changes columns and rows at once and keeps the table's history.
    async fn replace_columns_and_rows(&self, table: &mut Table, rows: &str) -> Result<()> {
        let columns = self.plan.stored();
        let mut partition_columns = table.partition_columns.clone();
        partition_columns.retain(|name| find(&columns, name).is_some());
        // Delta refuses a table that is partitioned by all of its columns.
        if partition_columns.len() == columns.len() {
            partition_columns.clear();
        }
        let writer = self.server.run(rows).await?.write().format("delta").mode(SaveMode::Overwrite);
        let writer = writer.option("overwriteSchema", true).partition_by(&partition_columns);
        let write = async { writer.save_path(&table.location).await.map_err(failed) };
        self.server.once(self.once, write).await?;
        table.refresh(self.server).await
    }

    fn merge_latest(&self, table: &Table, effects: &str) -> String {
        let mut assignments = self.plan.each(|at| format!("t.{} = s.c{at}", self.name(at)));
        for dropped in &self.plan.dropped {
            assignments += &format!(", t.{} = NULL", quote(dropped));
        }
        format!(
            "MERGE INTO {} AS t USING ({effects}) AS s ON {} \
             WHEN MATCHED AND s.effect = 'delete' THEN DELETE WHEN MATCHED THEN UPDATE SET {assignments} \
             WHEN NOT MATCHED AND s.effect <> 'delete' THEN INSERT ({}) VALUES ({})",
            table.name,
            self.same_key(),
            self.stored_names(),
            self.plan.each(|at| format!("s.c{at}")),
        )
    }

    fn merge_versions(&self, table: &Table, effects: &str) -> String {
        format!(
            "MERGE INTO {} AS t USING (SELECT * FROM ({effects}) WHERE effect <> 'delete') AS s \
             ON {} AND s.effect = 'end' AND t.{END_AT} IS NULL \
             WHEN MATCHED THEN UPDATE SET t.{END_AT} = s.{END_AT} \
             WHEN NOT MATCHED AND s.effect <> 'end' THEN INSERT ({}) VALUES ({}, s.{START_AT}, s.{END_AT})",
            table.name,
            self.same_key(),
            self.stored_names(),
            self.plan.each(|at| format!("s.c{at}")),
        )
    }

    /// For a history of events, which were [placed](crate::events::Placed) and counted before.
    fn merge_placed_versions(&self, table: &Table, sequence_by: &[String]) -> Result<String> {
        let place_of = |name: &str| {
            let place = self.plan.columns.iter().position(|column| column.name == name);
            place.ok_or_else(|| Error::internal("a commit of events lacks a column of their order"))
        };
        let start = place_of(sequence_by.first().map_or(QUEUE_ORDER, String::as_str))?;
        Ok(format!(
            "MERGE INTO {} AS t USING (SELECT op, {}, payload.sequence FROM ({})) AS s \
             ON {} AND s.op = 'delete' AND t.{QUEUE_ORDER} <=> s.c{} \
             AND (t.{QUEUE_ORDER} IS NOT NULL OR t.{END_AT} IS NULL) \
             WHEN MATCHED THEN UPDATE SET t.{END_AT} = s.sequence \
             WHEN NOT MATCHED AND s.op <> 'delete' THEN INSERT ({}) VALUES ({}, s.c{start}, s.sequence)",
            table.name,
            self.values(table)?,
            self.changes,
            self.same_key(),
            place_of(QUEUE_ORDER)?,
            self.stored_names(),
            self.plan.each(|at| format!("s.c{at}")),
        ))
    }

    fn stored_names(&self) -> String {
        list(self.plan.stored().iter().map(|column| quote(&column.name)))
    }

    /// SQL for `c0`, `c1`, …, with each struct as `table` has it. Spark would match fields by place.
    fn values(&self, table: &Table) -> Result<String> {
        let mut values = Vec::new();
        for (at, sent) in self.plan.columns.iter().enumerate() {
            let mut value = format!("payload.c{at}");
            if let Some(stored) = find(&table.columns, &sent.name)
                && sent.has_struct()
                && sent.declared != stored.declared
                && !self.plan.replaces
            {
                value = sent.widened_to(stored, &value).ok_or_else(|| {
                    let message = format!(
                        "column {:?} is {} in {}, and a commit has it as {}",
                        sent.name, stored.declared, table.name, sent.declared
                    );
                    Error::new(ErrorKind::Schema, "INCOMPATIBLE_COLUMN_TYPE_CHANGE", message)
                        .with_help("Give the table's column the fields that it lacks")
                })?;
            }
            values.push(format!("{value} AS c{at}"));
        }
        Ok(list(values))
    }

    /// The changes that change something, each with its `effect` and with `c0`, `c1`, ….
    fn effects(&self, table: &Table, values: &str) -> String {
        let plan = self.plan;
        let changes =
            format!("SELECT op, place, late, {values}, payload.sequence FROM ({})", self.changes);
        if plan.keys.is_empty() {
            return format!("SELECT 'insert' AS effect, * FROM ({changes})");
        }
        let stored = if plan.replaces {
            let nulls = plan
                .stored()
                .into_iter()
                .map(|c| format!("CAST(NULL AS {}) AS {}", c.declared, quote(&c.name)));
            format!("(SELECT {} WHERE false)", list(nulls))
        } else {
            table.name.to_string()
        };
        if plan.sequence.is_some() {
            self.versions(&changes, &stored)
        } else {
            self.latest(&changes, &stored)
        }
    }

    /// The last change of each key, held against its row.
    fn latest(&self, changes: &str, stored: &str) -> String {
        let plan = self.plan;
        let keys = self.keys();
        let first = plan.keys.first().copied().unwrap_or_default();
        let last = format!(
            "SELECT * FROM (SELECT *, row_number() OVER (PARTITION BY {keys} ORDER BY place DESC) AS rank \
             FROM ({changes})) WHERE rank = 1"
        );
        let same = self.same(|at| format!("s.c{at}"), |at| format!("t.{}", self.name(at)));
        format!(
            "SELECT * FROM (SELECT s.*, CASE WHEN t.{} IS NULL THEN IF(s.op = 'delete', NULL, 'insert') \
             WHEN s.op = 'delete' THEN 'delete' WHEN NOT ({same}) THEN 'update' END AS effect \
             FROM ({last}) AS s LEFT JOIN {stored} AS t ON {}) WHERE effect IS NOT NULL",
            self.name(first),
            self.same_key()
        )
    }

    /// Lines up each key's last stored version and its changes, and drops the changes that repeat
    /// what is before them. Each of the rest lasts until the next. The effect `end` ends a stored version.
    fn versions(&self, changes: &str, stored: &str) -> String {
        let plan = self.plan;
        let keys = self.keys();
        let line = format!("OVER (PARTITION BY {keys} ORDER BY place)");
        let own = plan.each(|at| format!("t.{} AS c{at}", self.name(at)));
        let values = plan.each(|at| format!("c{at}"));
        let before = format!(
            "SELECT op, -1L AS place, false AS late, {values}, sequence FROM (SELECT *, row_number() \
             OVER (PARTITION BY {keys} ORDER BY op DESC, sequence DESC) AS rank FROM (\
             SELECT IF(t.{END_AT} IS NULL, 'upsert', 'delete') AS op, {own}, coalesce(t.{END_AT}, t.{START_AT}) AS sequence \
             FROM {stored} AS t LEFT SEMI JOIN ({changes}) AS s ON {})) WHERE rank = 1",
            self.same_key()
        );
        let same = self.same(|at| format!("c{at}"), |at| format!("lag(c{at}) {line}"));
        let was_open = format!("lag(op) {line} <=> 'upsert'");
        let judged = format!(
            "SELECT *, CASE WHEN place < 0 THEN 'end' WHEN op = 'delete' THEN IF({was_open}, 'delete', NULL) \
             WHEN NOT ({was_open}) THEN 'insert' WHEN NOT ({same}) THEN 'update' END AS effect \
             FROM ({before} UNION ALL {changes})"
        );
        format!(
            "SELECT * FROM (SELECT *, lead({START_AT}) {line} AS {END_AT} FROM (\
             SELECT *, max(sequence) {line} AS {START_AT} FROM ({judged}) WHERE effect IS NOT NULL)) \
             WHERE effect <> 'end' OR op = 'upsert' AND {END_AT} IS NOT NULL"
        )
    }

    fn same(&self, new: impl Fn(usize) -> String, old: impl Fn(usize) -> String) -> String {
        let tests = self.plan.columns.iter().enumerate().map(|(at, column)| {
            let new = new(at);
            let old = old(at);
            // Spark compares neither maps nor variants.
            if ["map<", "variant"].iter().any(|kind| column.declared.contains(kind)) {
                format!("to_json(array({new})) <=> to_json(array({old}))")
            } else {
                format!("{new} <=> {old}")
            }
        });
        tests.collect::<Vec<_>>().join(" AND ")
    }

    fn same_key(&self) -> String {
        let tests = self.plan.keys.iter().map(|at| format!("t.{} = s.c{at}", self.name(*at)));
        tests.collect::<Vec<_>>().join(" AND ")
    }

    fn keys(&self) -> String {
        list(self.plan.keys.iter().map(|at| format!("c{at}")))
    }

    fn name(&self, at: usize) -> String {
        self.plan.columns.get(at).map(|column| quote(&column.name)).unwrap_or_default()
    }
}
