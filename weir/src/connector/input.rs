//! A source's side of the registry.

use std::sync::Arc;
use std::time::SystemTime;

use connector_core::{Batch, Finding, Layout, Position, Result, Resume, Source, async_trait};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;

use super::{Context, Envelope, Preview, TableName, cannot_verify};
use crate::usage;

/// A source's block of a pipeline file. Its doc comments are the help that editors show.
pub trait SourceConfig: DeserializeOwned + JsonSchema {
    /// Checks the settings. It contacts nothing.
    fn build(self, context: &mut Context) -> Result<Origin>;
}

/// Where rows come from.
#[non_exhaustive]
pub enum Origin {
    /// One stream, which is read until it is stopped.
    Queue(Box<dyn Input>),
    /// Tables, which are read in passes.
    Database(Box<dyn Database>),
}

/// The tables of a pipeline.
#[async_trait]
pub trait Database: Send + Sync {
    /// The tables as they are now, with an error for each schema that cannot be listed.
    async fn tables(&self) -> Vec<Result<Table>>;

    /// The [`levels`](TableName::levels) above the tables that are found anew in each run. A run looks
    /// there for tables that it has filled before, and that the database no longer lists.
    fn places(&self) -> Vec<Vec<String>> {
        Vec::new()
    }

    /// Tells it of a `table` that a run has filled and that it no longer lists, and where that ended.
    fn note_gone(&self, _table: &str, _position: &Position) {}

    /// How many of them may be read at once.
    fn max_connections(&self) -> usize {
        1
    }

    /// Which database this is. The pipelines of a [`Service`](crate::Service) that give the same
    /// address share a limit on their connections.
    fn address(&self) -> Option<String> {
        None
    }

    /// Each of its connections is to hold a permit of `limit`.
    fn share_connections(&self, _limit: Arc<Semaphore>) {}
}

/// One table of a [`Database`].
pub struct Table {
    /// What it is called at its destination.
    pub destination: TableName,
    /// What is asked of it there.
    pub options: super::TableOptions,
    /// What it is called at its source, in each way that a user may type.
    pub source_names: Vec<String>,
    /// How to read it.
    pub input: Box<dyn Input>,
}

/// A queue or a table.
#[async_trait]
pub trait Input: Send + Sync {
    /// A source of its rows. It contacts nothing until it is opened.
    fn reader(&self, reading: Reading) -> Reader;

    /// For a queue: whether it still has its rows, and so can start with [`Start::FullRefresh`].
    fn can_refresh(&self) -> bool {
        false
    }

    /// Tests what a run from `resume` needs, and changes nothing. Gives what would be sent, if that
    /// can be told.
    async fn check(&self, _resume: &Resume) -> (Vec<Finding>, Option<Layout>) {
        (Vec::new(), None)
    }

    /// `position` in words, as far as it can be told without asking a server.
    fn describe(&self, position: &Position) -> Result<Option<String>> {
        Ok(Some(format!("in {}", position.owner())))
    }

    /// For a table: whether `position` was reached at another [address](Database::address).
    fn has_moved(&self, _position: &Position) -> bool {
        false
    }

    /// What has come since `position`.
    async fn backlog(&self, _position: Option<&Position>) -> Result<Backlog> {
        Ok(Backlog::default())
    }

    /// For a table: how the destination that gave `resume` differs from it.
    async fn compare(&self, _resume: Resume) -> Result<Comparison> {
        Err(cannot_verify("this source cannot be compared", "Compare it with its own tools"))
    }

    /// For a table: what a pass from `resume` would do and would send. It changes nothing.
    async fn preview(&self, _reading: Reading, _resume: &Resume) -> Result<(Preview, Layout)> {
        Err(usage("this source cannot make a dry run", "Use `weir check` and `weir status`"))
    }

    /// For a table: an input whose passes mend only the rows that meet `predicate`, and leave the
    /// position where it is.
    fn within(&self, _predicate: &str) -> Result<Box<dyn Input>> {
        Err(usage("this source cannot resync a part of a table", "Leave out --where"))
    }

    /// For a queue: what its columns are, so that `decode` can be used.
    fn envelope(&self) -> Option<Envelope> {
        None
    }

    /// For a queue: some of the rows that wait on it, for `check` to decode. It takes none off.
    async fn sample(&self) -> Result<Option<Batch>> {
        Ok(None)
    }

    /// For a queue: the column in which no value should occur twice.
    fn id_column(&self) -> Result<IdColumn> {
        Err(cannot_verify("this source has no column of ids", "Look for repeats with other tools"))
    }
}

/// How a run reads an [`Input`].
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Reading {
    /// For a table: what to do about the rows that the destination holds.
    pub start: Start,
    /// For a queue: end once it is empty.
    pub ends_when_empty: bool,
}

/// What a pass over a table does about the rows that the destination holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Start {
    /// It goes on from the stored position.
    #[default]
    Normal,
    /// It compares every row, and mends what differs.
    Resync,
    /// It replaces every row.
    FullRefresh,
}

pub(crate) type Figures = dyn Fn() -> TableFigures + Send + Sync;

/// A source, and a way to hear how it is getting on.
pub struct Reader {
    pub(crate) source: Box<dyn Source>,
    pub(crate) figures: Option<Arc<Figures>>,
}

impl Reader {
    /// `source`, with no figures of its own.
    pub fn new(source: impl Source + 'static) -> Self {
        Self { source: Box::new(source), figures: None }
    }

    /// `figures` gives those of the pass that is under way, or else of the last one.
    #[must_use]
    pub fn with_figures(
        mut self,
        figures: impl Fn() -> TableFigures + Send + Sync + 'static,
    ) -> Self {
        self.figures = Some(Arc::new(figures));
        self
    }
}

/// What a pass over a table did, beyond the changes that its sink counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TableFigures {
    /// Rows read from the database. Those that the destination already holds may not be sent on.
    pub rows_read: u64,
    /// About how many rows the pass will read, when it reads the whole table.
    pub estimated_rows: Option<u64>,
    /// Keys that the source holds several rows of, so that only the latest was taken.
    pub repeated_keys: u64,
    /// Rows that the destination keeps although the source lacks them.
    pub kept: u64,
    /// For a table with no key and no cursor, the rows that the pass replaced.
    pub replaced: u64,
    /// The pass looked for what the cursor misses.
    pub swept: bool,
    /// The pass left no change unseen: it loaded, it swept, or nothing was written since a sweep.
    pub checked_in_full: bool,
    /// The pass came to its end. One that is stopped before that changes nothing.
    pub finished: bool,
}

/// How far a destination is behind its source.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Backlog {
    /// The position in words, where the source's server tells more than [`Input::describe`].
    pub position: Option<String>,
    /// What waits.
    pub behind: Behind,
    /// For a table: the rows that the destination keeps although the source lacks them.
    pub kept: Option<u64>,
}

/// What a source has, and has not yet sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Behind {
    /// The source does not say.
    #[default]
    Unknown,
    /// The table has no cursor to tell by.
    NoCursor,
    /// The queue cannot be browsed, as a partitioned one never can.
    CannotBrowse,
    /// All of the table's rows, since none has been sent.
    Rows(u64),
    /// The rows whose cursor is past the position. Deletes and late changes were not looked for.
    PastCursor(u64),
    /// The versions of a table that have not been sent in full.
    Versions(u64),
    /// The messages on the queue.
    Messages {
        /// How many were seen.
        count: u64,
        /// That is as many as can be seen, so there may be more.
        may_be_more: bool,
        /// When the oldest was sent, if it says.
        oldest: Option<SystemTime>,
    },
}

impl Behind {
    /// Whether it is a count that leaves out what was not looked at.
    pub fn may_be_more(self) -> bool {
        matches!(self, Self::PastCursor(_) | Self::Messages { may_be_more: true, .. })
    }
}

/// How a destination differs from its source table.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Comparison {
    /// The source's rows.
    pub rows: u64,
    /// Differences that the next pass takes in, since their cursor is past the position.
    pub pending: u64,
    /// Rows that only the source has.
    pub missing: Differences,
    /// Rows that only the destination has.
    pub extra: Differences,
    /// Keys whose values differ.
    pub differing: Differences,
    /// Rows that only the destination has, and that the settings keep there.
    pub kept: u64,
    /// Excluded columns that the destination still has.
    pub excluded_columns: Vec<String>,
    /// The extra rows are more than one run may delete, so a repair stops too.
    pub has_too_many_deletes: bool,
}

impl Comparison {
    /// Whether nothing is missing, extra or differing, and no excluded column is left.
    pub fn agrees(&self) -> bool {
        self.missing.count + self.extra.count + self.differing.count == 0
            && self.excluded_columns.is_empty()
    }
}

/// The rows that are wrong in one way.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Differences {
    /// How many there are.
    pub count: u64,
    /// The keys of the first of them.
    pub keys: Vec<String>,
    /// How that comes about, and what cures it.
    pub help: String,
}

/// The column of a queue's ids.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IdColumn {
    /// Its name.
    pub name: String,
    /// How a value could come to be there twice.
    pub help: String,
}
