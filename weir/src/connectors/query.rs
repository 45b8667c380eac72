use std::sync::Arc;

use connector_core::{Finding, Layout, Position, Result, Resume, async_trait};
use query_connector::{Plan, QueryConfig, QuerySource, Verification};
use tokio::sync::Semaphore;

use crate::connector::{
    Backlog, Behind, Comparison, Context, Database, Differences, Input, Origin, Preview, Reader,
    Reading, SourceConfig, Start, Table, TableFigures, TableName, TableOptions,
};

const EXTRA_ROWS: &str = "These were deleted, marked as deleted or filtered out at the source. The next sweep removes them; in a Lakeflow file, only with `hard_deletes: true` or `hard_deletion_sync_min_interval_in_seconds`";
const TOO_MANY: &str = "These are more than `max_deletes`, so a run or a repair stops. If they should go, run once with --resync";
const COMPARED_NEXT: &str = "The table has no cursor, or its settings have changed. So the next run compares every row, and takes these in";

pub(crate) struct Tables {
    pub plan: Plan,
    /// The destination holds a place for each table, rather than being one table's.
    pub is_nested: bool,
}

struct DatabaseTable(query_connector::Table);

impl SourceConfig for QueryConfig {
    fn build(self, context: &mut Context) -> Result<Origin> {
        let plan = Plan::from_config(&self, context.base())?;
        Ok(Origin::Database(Box::new(Tables { plan, is_nested: self.has_tables() })))
    }
}

impl Tables {
    fn describe(&self, table: query_connector::Table) -> Table {
        let own = table.destination();
        let mut destination = TableName { name: own.table.clone(), levels: Vec::new() };
        if self.is_nested {
            let levels = own.catalog.iter().chain(&own.schema).chain([&own.table]);
            destination.levels = levels.cloned().collect();
        }
        let source_names = vec![table.name(), table.source_table().to_owned()];
        let options = TableOptions {
            properties: own.properties.clone(),
            clustering_columns: own.clustering_columns.clone(),
        };
        Table { destination, options, source_names, input: Box::new(DatabaseTable(table)) }
    }
}

#[async_trait]
impl Database for Tables {
    async fn tables(&self) -> Vec<Result<Table>> {
        self.plan.tables().await.into_iter().map(|table| Ok(self.describe(table?))).collect()
    }

    fn places(&self) -> Vec<Vec<String>> {
        self.plan.places()
    }

    fn note_gone(&self, table: &str, position: &Position) {
        self.plan.note_gone(table, position);
    }

    fn max_connections(&self) -> usize {
        self.plan.max_connections()
    }

    fn address(&self) -> Option<String> {
        Some(self.plan.address())
    }

    fn share_connections(&self, limit: Arc<Semaphore>) {
        self.plan.share_connections(limit);
    }
}

impl DatabaseTable {
    fn source(&self, start: Start) -> QuerySource {
        self.0.source(match start {
            Start::Normal => query_connector::Start::Normal,
            Start::Resync => query_connector::Start::Resync,
            Start::FullRefresh => query_connector::Start::FullRefresh,
        })
    }
}

#[async_trait]
impl Input for DatabaseTable {
    fn reader(&self, reading: Reading) -> Reader {
        let source = self.source(reading.start);
        let progress = source.progress();
        Reader::new(source).with_figures(move || {
            let report = progress.report();
            TableFigures {
                rows_read: report.rows_read,
                estimated_rows: report.estimated_rows,
                repeated_keys: report.repeated_keys,
                kept: report.kept,
                replaced: report.replaced,
                swept: report.swept,
                checked_in_full: report.checked_in_full,
                finished: report.finished,
            }
        })
    }

    async fn check(&self, resume: &Resume) -> (Vec<Finding>, Option<Layout>) {
        self.source(Start::Normal).check(resume).await
    }

    fn has_moved(&self, position: &Position) -> bool {
        self.0.has_moved(position)
    }

    async fn backlog(&self, position: Option<&Position>) -> Result<Backlog> {
        let backlog = self.source(Start::Normal).backlog(position).await?;
        let behind = match backlog.rows {
            Some(rows) if backlog.mark.is_some() => Behind::PastCursor(rows),
            Some(rows) => Behind::Rows(rows),
            None => Behind::NoCursor,
        };
        Ok(Backlog {
            position: backlog.mark.map(|(cursor, mark)| format!("{cursor} = {mark}")),
            behind,
            kept: Some(backlog.kept),
        })
    }

    async fn preview(&self, reading: Reading, resume: &Resume) -> Result<(Preview, Layout)> {
        let found = self.source(reading.start).preview(resume).await?;
        let changes = found.changes;
        let preview = Preview {
            rows_read: found.rows_read,
            changes,
            is_new: found.is_new,
            replaces: found.layout.replaces() && changes.deleted > 0,
            schema_changes: found.schema_changes,
        };
        Ok((preview, found.layout))
    }

    fn within(&self, predicate: &str) -> Result<Box<dyn Input>> {
        Ok(Box::new(Self(self.0.within(predicate)?)))
    }

    async fn compare(&self, resume: Resume) -> Result<Comparison> {
        let has_run = resume.position.is_some();
        let found = self.source(Start::Normal).verify(resume).await?;
        let mut stalled = format!(
            "These changed without the cursor advancing past the mark, so only a sweep finds them. {}",
            Verification::STALLED_CURSOR
        );
        if found.is_compared_next {
            stalled = COMPARED_NEXT.to_owned();
        }
        if !has_run {
            stalled =
                "This pipeline has never committed there. Run it, or check `name` and the sink"
                    .to_owned();
        }
        let extra = if found.has_too_many_deletes { TOO_MANY } else { EXTRA_ROWS };
        let explained = |rows: query_connector::Differences, help: &str| Differences {
            count: rows.count,
            keys: rows.keys,
            help: help.to_owned(),
        };
        Ok(Comparison {
            rows: found.rows,
            pending: found.pending,
            missing: explained(found.missing, &stalled),
            extra: explained(found.extra, extra),
            differing: explained(found.differing, &stalled),
            kept: found.kept,
            excluded_columns: found.excluded_columns,
            has_too_many_deletes: found.has_too_many_deletes,
        })
    }
}
