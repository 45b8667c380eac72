//! One table as a [`Source`].

use std::fmt;
use std::sync::Arc;

use connector_core::{
    CancellationToken, Error, Item, Layout, Position, Result, Resume, Source, SourceFiles,
    async_trait,
};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use crate::config::{HardDeletes, Settings, Start};
use crate::dialects::database::Database;
use crate::executing::digest;
use crate::executing::pass::Pass;
use crate::planning::pass_plan::{Baseline, Read};
use crate::planning::schema_changes;
use crate::planning::state::Stored;
use crate::{Progress, Report};

/// Reads one table. Each opening is one pass, which ends in one position, or in none if nothing has
/// changed. It needs a Tokio runtime with I/O and time.
pub struct QuerySource {
    pub(crate) database: Database,
    pub(crate) settings: Arc<Settings>,
    start: Start,
    progress: Progress,
    has_warned: bool,
    /// Where the digest is, if there is one.
    files: Option<Arc<dyn SourceFiles>>,
    running: Option<Running>,
    /// What to tell the user once the pass is committed.
    news: Vec<String>,
}

struct Running {
    items: mpsc::Receiver<Item>,
    thread: JoinHandle<Option<Result<()>>>,
    stop: CancellationToken,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}

impl QuerySource {
    pub(crate) fn new(database: Database, settings: Arc<Settings>, start: Start) -> Self {
        let progress = Progress::default();
        Self {
            database,
            settings,
            start,
            progress,
            has_warned: false,
            files: None,
            running: None,
            news: Vec::new(),
        }
    }

    /// A handle on the figures of each pass.
    pub fn progress(&self) -> Progress {
        self.progress.clone()
    }

    pub(crate) async fn plan(&self, resume: &Resume) -> Result<Pass> {
        Pass::begin(&self.database, &self.settings, self.start, resume, self.progress()).await
    }
}

/// A smaller table is read so quickly that only `check` mentions a missing index.
const ROWS_WORTH_AN_INDEX: u64 = 100_000;

fn news(pass: &Pass) -> Vec<String> {
    let (schema, plan) = (&pass.reader.schema, &pass.plan);
    let mut news = Vec::new();
    let changes = schema_changes::describe(plan, schema);
    if !changes.is_empty() {
        news.push(format!("its columns have changed, so this run had to {}", changes.join("; ")));
    }
    for name in plan.newly_computed(schema) {
        news.push(format!(
            "column {name:?} is computed from now on. A Delta table's old files hold its original values until they are vacuumed, and its log keeps the least and the greatest of each file until that is cleaned. What was sent elsewhere stays as it was"
        ));
    }
    if plan.is_requested && plan.layout.replaces() && schema.has_expressions() {
        news.push("it starts again. If a computed column has ever landed as it was, the table's old files and its log still hold such values until they are cleaned".to_owned());
    }
    news
}

fn warn_of_limits(pass: &Pass) {
    let (schema, plan) = (&pass.reader.schema, &pass.plan);
    if let Some(cursor) = &schema.cursor
        && schema.table.estimated_rows.is_some_and(|rows| rows >= ROWS_WORTH_AN_INDEX)
        && !schema.is_indexed(cursor)
    {
        tracing::warn!(
            "{}: cursor column {:?} has no index, so each run reads the whole table",
            schema.name,
            cursor.name
        );
    }
    if plan.baseline == Baseline::Version1 && !plan.resends && plan.next.sweep.versions.is_none() {
        tracing::warn!(
            "{}: the checkpoint is of an earlier release, which missed deletes and any row that landed below the lookback. Older rows are taken as sent; to be sure of them, run once with --full-refresh",
            schema.name
        );
    }
    if plan.read == Read::Range && !schema.keys.is_empty() {
        tracing::info!("{}: a backfill applies no hard deletes; a sweep does", schema.name);
    }
    if plan.rebases && plan.is_requested && schema.is_keyless_snapshot() {
        tracing::warn!(
            "{}: with no key, the sink is not told of the rows that are gone",
            schema.name
        );
    }
    let keeps =
        matches!(schema.settings.hard_deletes, HardDeletes::Keep | HardDeletes::KeepUnlessAsked);
    if plan.baseline == Baseline::Checksums && !schema.keys.is_empty() && !keeps {
        tracing::warn!(
            "{}: there is no digest of what was sent, so a sweep may repeat rows, and hard deletes cannot be sent; set `checkpoint.path` to a folder that lasts",
            schema.name
        );
    }
}

impl fmt::Debug for QuerySource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("QuerySource").field("table", &self.settings.table).finish_non_exhaustive()
    }
}

#[async_trait]
impl Source for QuerySource {
    async fn open(&mut self, resume: Resume) -> Result<Layout> {
        self.running = None;
        self.progress.update(|report| *report = Report::default());
        let pass = self.plan(&resume).await?;
        if !std::mem::replace(&mut self.has_warned, true) {
            warn_of_limits(&pass);
        }
        self.news = news(&pass);
        self.files = resume.files;
        let layout = pass.plan.layout.clone();
        let mut cluster = resume.engine;
        if cluster.is_some() {
            let own = pass.reader.server().await?;
            cluster = cluster.filter(|cluster| Some(cluster.id()) == own.as_deref());
        }

        let (sender, items) = mpsc::channel(1);
        let stop = CancellationToken::new();
        let (runtime, stopped) = (Handle::current(), stop.clone());
        // A thread of its own, since it hashes rows and writes temporary files.
        let thread = tokio::task::spawn_blocking(move || {
            runtime.block_on(stopped.run_until_cancelled(pass.run(cluster, sender)))
        });
        self.running = Some(Running { items, thread, stop });
        Ok(layout)
    }

    async fn read(&mut self) -> Result<Option<Item>> {
        let Some(running) = &mut self.running else { return Ok(None) };
        if let Some(item) = running.items.recv().await {
            return Ok(Some(item));
        }
        let ended = (&mut running.thread).await;
        self.running = None;
        ended
            .map_err(|cause| Error::internal("a pass ended early").with_source(cause))?
            .transpose()?;
        self.progress.update(|report| report.finished = true);
        Ok(None)
    }

    async fn acknowledge(&mut self, position: &Position) -> Result<()> {
        self.start = Start::Normal;
        for line in std::mem::take(&mut self.news) {
            tracing::info!("{}: {line}", self.settings.table);
        }
        let stored = Stored::read(position, &self.settings.table, Start::Resync)?;
        if let Some(files) = &self.files
            && let Some(index) = stored.as_ref().and_then(Stored::digest)
            && let Err(error) = digest::tidy(files.as_ref(), index).await
        {
            // That costs only room, until the next commit.
            tracing::warn!("cannot tidy {files}: {error}");
        }
        Ok(())
    }

    /// The rows of part of a pass cannot stand alone, so no position follows them.
    fn drain(&mut self) {
        self.running = None;
    }

    async fn close(&mut self) -> Result<()> {
        self.running = None;
        Ok(())
    }
}
