//! A pass whose sink is on the source's Spark server: it sends queries in place of rows.

use std::time::Duration;

use connector_core::{Engine, Item, Op, Query, Result};

use super::pass::Pass;
use super::reading::selection;
use super::sending::Sender;
use super::sql::{Rows, Selection, Sql, flag, flags_column};
use crate::config::ScdType;
use crate::decoding::value::Value;
use crate::planning::guards::{Counts, Doubt};
use crate::planning::pass_plan::{Baseline, Outcome, PassPlan, Read, SWEEP_SHARE};
use crate::planning::table_schema::TableSchema;

const LATE_COLUMN: &str = "__weir_late";
const SEQUENCE_COLUMN: &str = "__weir_sequence";

/// The sink runs a sweep, so it cannot be timed here. A table of this many rows is swept once in
/// [`LARGE_SWEEP_INTERVAL`], and a smaller one in every pass.
const LARGE_ROWS: u64 = 1_000_000;
const LARGE_SWEEP_INTERVAL: Duration = Duration::from_secs(60 * 60);

/// Whether SQL alone can tell which rows are new, and whether the pass has to stop.
pub(super) fn suits(plan: &PassPlan, schema: &TableSchema) -> bool {
    let knows_rows = match plan.baseline {
        Baseline::Replacement => true,
        Baseline::Table => !schema.keys.is_empty() || plan.next.eras.is_empty(),
        _ => false,
    };
    // The sink's session is not in the query's schema.
    let settings = &schema.settings;
    let has_place = settings.query_schema.is_some() || settings.table.catalog.is_some();
    let needs_own_session = settings.query.is_some() && has_place;
    knows_rows
        && !needs_own_session
        && plan.read != Read::Range
        && plan.changes.renamed.is_empty()
        && plan.guards.doubts.iter().all(|doubt| *doubt == Doubt::Archive)
}

pub(super) async fn run(pass: &Pass, cluster: &dyn Engine, sender: &Sender) -> Result<Outcome> {
    try_expressions(pass).await?;
    pass.reader.close().await;
    let (plan, schema) = (&pass.plan, &pass.reader.schema);
    let queries = Queries {
        pass,
        sql: pass.reader.sql(),
        sender,
        selection: Selection { recent: Rows::None, ..selection(plan, pass.reader.sql()) },
    };
    let stored = if plan.read == Read::Load { None } else { cluster.current_rows() };
    let all: Vec<_> = (0..schema.columns.len()).collect();
    let mut batches = Vec::new();
    let mut counts = Counts::default();

    if let Some(stored) = stored
        && queries.is_stored(&schema.keys)
    {
        counts = queries.count(cluster, stored).await?;
        plan.check(&counts)?;
        if plan.removes() && !schema.keys.is_empty() && counts.absent != Some(0) {
            batches.push((Op::Delete, queries.named(&queries.absent(stored), &schema.keys)));
        }
        if schema.settings.deletion.is_some() && !schema.keys.is_empty() {
            batches.push((Op::Delete, queries.named(&queries.marked(stored), &all)));
        }
    }
    let mut rows = queries.flagged(0);
    if let Some(stored) = stored
        && plan.baseline == Baseline::Table
        && queries.is_stored(&all)
    {
        rows = queries.without(&rows, stored, &all);
    }
    let op = if schema.keys.is_empty() { Op::Append } else { Op::Upsert };
    batches.push((op, queries.named(&rows, &all)));

    for (op, text) in batches {
        let mut query = Query { op, text, late_column: LATE_COLUMN.into(), sequence_column: None };
        if schema.settings.scd_type == ScdType::History {
            query.sequence_column = Some(SEQUENCE_COLUMN.into());
        }
        sender.item(Item::Query(query)).await?;
    }
    let is_large = counts.stored >= LARGE_ROWS;
    let took = if is_large { LARGE_SWEEP_INTERVAL / SWEEP_SHARE } else { Duration::ZERO };
    let Counts { stored: rows, absent, .. } = counts;
    Ok(Outcome { has_sent: true, took, rows, absent, ..Outcome::default() })
}

/// Where an expression fails, Spark quotes the value. The sink would pass that message on, so the
/// source computes them first.
async fn try_expressions(pass: &Pass) -> Result<()> {
    let sql = pass.reader.sql();
    let computed = sql.schema.columns.iter().filter(|column| column.computed_by.is_some());
    let values: Vec<_> = computed.map(|column| sql.dialect.select(column)).collect();
    if values.is_empty() {
        return Ok(());
    }
    let query = format!(
        "SELECT MAX(hash({})) AS weir_0 FROM {} WHERE {}",
        values.join(", "),
        sql.schema.table.sql,
        selection(&pass.plan, sql).wanted.sql()
    );
    pass.reader.value(query, &flags_column()).await.map(drop)
}

/// Queries whose columns are `weir_0`, … and `weir_flags`. `stored` is one for the table's rows.
struct Queries<'a> {
    pass: &'a Pass,
    sql: Sql<'a>,
    sender: &'a Sender,
    selection: Selection,
}

impl Queries<'_> {
    async fn count(&self, cluster: &dyn Engine, stored: &str) -> Result<Counts> {
        let (plan, schema) = (&self.pass.plan, self.sql.schema);
        let has_keys = !schema.keys.is_empty();
        let finds_absent = has_keys && (plan.sweeps() || plan.removes());
        let finds_marked = has_keys && schema.settings.deletion.is_some();
        if !plan.sweeps() && !finds_absent && !finds_marked {
            return Ok(Counts::default());
        }
        let mut queries = vec![stored.to_owned()];
        if finds_absent {
            queries.push(self.absent(stored));
        }
        if finds_marked {
            queries.push(self.marked(stored));
        }
        if plan.baseline == Baseline::Replacement {
            queries.push(self.flagged(0));
        }
        let mut answers = cluster.count(&queries).await?.into_iter();
        let mut counts = Counts { stored: answers.next().unwrap_or(0), ..Counts::default() };
        if finds_absent {
            counts.absent = answers.next();
        }
        if finds_marked {
            counts.marked = answers.next().unwrap_or(0);
        }
        if let Some(replacing) = answers.next() {
            counts.marked = counts.stored.saturating_sub(replacing);
        }
        Ok(counts)
    }

    /// The table's keys that the source lacks.
    fn absent(&self, stored: &str) -> String {
        let keys = &self.sql.schema.keys;
        let kept = self.renamed(stored, keys);
        let flagged = format!("SELECT *, {} AS weir_flags FROM ({kept})", flag::TIMELY);
        join(&flagged, "ANTI", &self.sql.keys(&Rows::All), keys)
    }

    /// The selected rows that meet `deletion_condition`, and whose key the table has.
    fn marked(&self, stored: &str) -> String {
        let keys = &self.sql.schema.keys;
        join(&self.flagged(flag::DELETED), "SEMI", &self.renamed(stored, keys), keys)
    }

    fn name(&self, at: usize) -> String {
        self.sql.dialect.quote(&self.sql.schema.columns[at].name)
    }

    fn is_stored(&self, places: &[usize]) -> bool {
        let has = |at: &usize| {
            let name = &self.sql.schema.columns[*at].name;
            self.pass.table.as_ref().is_some_and(|table| table.stored_name(name).is_some())
        };
        // An appending table has them all by the time that the query runs, and must be compared.
        self.sql.schema.keys.is_empty() || places.iter().all(has)
    }

    /// The selected rows whose [`flag::DELETED`] is `deleted`.
    fn flagged(&self, deleted: i32) -> String {
        let flags = match self.sql.fixed_flags(&self.selection) {
            Some(flags) => format!(", {flags} AS weir_flags"),
            None => String::new(),
        };
        let tie = self.sql.dialect.literal(&Value::Text(format!(
            "DUPLICATE_KEY: {} has rows with one key, and none of them is the latest; order them with `sequence_by`",
            self.sql.schema.name
        )));
        format!(
            "SELECT * FROM (SELECT *{flags} FROM ({})) WHERE IF((weir_flags & {}) = 0, (weir_flags & {}) = {deleted}, raise_error({tie}))",
            self.sql.rows(&self.selection, &Rows::All),
            flag::TIED,
            flag::DELETED,
        )
    }

    fn renamed(&self, stored: &str, places: &[usize]) -> String {
        let columns = each(places, ", ", |at| format!("{} AS weir_{at}", self.name(at)));
        format!("SELECT {columns} FROM ({stored})")
    }

    /// `rows` less those that are stored. Equal rows are numbered, so that each takes one away.
    fn without(&self, rows: &str, stored: &str, all: &[usize]) -> String {
        let schema = self.sql.schema;
        let is_cursor_as_read = schema.cursor.as_ref().is_some_and(|cursor| {
            schema.column(&cursor.name).is_some_and(|landed| landed.kind == cursor.kind)
        });
        let stored = match &self.selection.wanted {
            Rows::Where(window) if is_cursor_as_read => {
                self.renamed(&format!("SELECT * FROM ({stored}) WHERE {window}"), all)
            }
            _ => self.renamed(stored, all),
        };
        if !schema.keys.is_empty() {
            return join(rows, "ANTI", &stored, all);
        }
        let by = each(all, ", ", |at| format!("weir_{at}"));
        let [rows, stored] = [rows, &stored].map(|query| {
            format!("SELECT *, row_number() OVER (PARTITION BY {by} ORDER BY weir_0) AS weir_{} FROM ({query})", all.len())
        });
        join(&rows, "ANTI", &stored, &[all, &[all.len()]].concat())
    }

    /// `rows` as a [`Query`], which has the columns at `places`.
    fn named(&self, rows: &str, places: &[usize]) -> String {
        let schema = self.sql.schema;
        let mut columns = each(places, ", ", |at| format!("weir_{at} AS {}", self.name(at)));
        if schema.settings.scd_type == ScdType::History {
            let kind = schema.sequence_kind();
            let present = match Value::first(&self.sender.present, &kind) {
                Some(value) => self.sql.dialect.literal(&value),
                None => "NULL".to_owned(),
            };
            let own = match schema.sequence.first() {
                Some(at) if places.len() == schema.columns.len() => format!("weir_{at}"),
                _ => "NULL".to_owned(),
            };
            columns +=
                &format!(", coalesce({own}, CAST({present} AS {kind})) AS {SEQUENCE_COLUMN}");
        }
        format!(
            "SELECT {columns}, (weir_flags & {}) = 0 AS {LATE_COLUMN} FROM ({rows})",
            flag::TIMELY
        )
    }
}

fn each(places: &[usize], between: &str, spell: impl Fn(usize) -> String) -> String {
    places.iter().copied().map(spell).collect::<Vec<_>>().join(between)
}

/// The `rows` that have (`SEMI`) or lack (`ANTI`) an equal among `others`.
fn join(rows: &str, how: &str, others: &str, places: &[usize]) -> String {
    let on = each(places, " AND ", |at| format!("a.weir_{at} <=> b.weir_{at}"));
    format!("SELECT * FROM ({rows}) AS a LEFT {how} JOIN ({others}) AS b ON {on}")
}
