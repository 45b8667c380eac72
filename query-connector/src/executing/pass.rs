//! One pass over a table: its plan, and both of its ends.

use std::sync::Arc;

use connector_core::{Engine, Item, Result, Resume};
use tokio::sync::mpsc;

use super::compare::stored_table::StoredTable;
use super::digest::Digest;
use super::reader::Reader;
use super::sending::Sender;
use super::{local, mark, on_cluster};
use crate::config::Settings;
use crate::dialects::database::Database;
use crate::planning::pass_plan::{Baseline, PassPlan, Read};
use crate::planning::planner::{self, Inputs, Memory};
use crate::planning::state::Stored;
use crate::{Progress, Start};

pub(crate) struct Pass {
    pub reader: Reader,
    pub plan: PassPlan,
    /// The destination, if it can be read back.
    pub table: Option<StoredTable>,
    /// Otherwise what it was sent, if there is a folder for that.
    pub digest: Option<Digest>,
    pub progress: Progress,
}

impl Pass {
    /// Describes the table and makes the plan. It changes nothing.
    pub async fn begin(
        database: &Database,
        settings: &Arc<Settings>,
        start: Start,
        resume: &Resume,
        progress: Progress,
    ) -> Result<Self> {
        let table_schema = resume.table.as_ref().map(|table| table.schema());
        let (reader, stored) = Reader::begin(
            database,
            settings,
            start,
            resume.position.as_ref(),
            table_schema.as_deref(),
        )
        .await?;
        let planned = async {
            let mut digest = None;
            if let Some(files) = resume.files.clone().filter(|_| resume.table.is_none()) {
                digest = Some(Digest::open(files, stored.as_ref().and_then(Stored::digest)).await?);
            }
            let memory = match (&table_schema, &digest) {
                (Some(schema), _) => Memory::Table(schema),
                (None, Some(digest)) => Memory::Folder(digest.describe()),
                (None, None) => Memory::Nothing,
            };
            let plan = planner::plan(&Inputs {
                schema: &reader.schema,
                dialect: database.dialect(),
                stored,
                start,
                memory,
                is_adopted: resume.is_adopted,
                can_replace: resume.can_replace,
                destination: resume.destination.as_deref(),
            })?;
            Ok((plan, digest))
        };
        let (plan, mut digest) = match planned.await {
            Ok(planned) => planned,
            Err(error) => {
                reader.close().await;
                return Err(error);
            }
        };
        if let Some(digest) = &mut digest
            && (plan.prior.is_none() || plan.baseline != Baseline::Digest)
        {
            digest.clear();
        }
        let table =
            resume.table.clone().map(|table| StoredTable::new(table, &reader.schema, &plan));
        Ok(Self { reader, plan, table, digest, progress })
    }

    /// Sends the changes to `items`, and then a position if one is needed. `cluster` is the sink's,
    /// if that is the source's server too.
    pub async fn run(
        mut self,
        cluster: Option<Arc<dyn Engine>>,
        items: mpsc::Sender<Item>,
    ) -> Result<()> {
        let schema = self.reader.schema.clone();
        let mut kept = self.plan.next.kept;
        if self.plan.read != Read::Nothing {
            mark::refuse_null_keys(&self.reader).await?;
            mark::move_mark(&self.reader, &mut self.plan).await?;
            mark::complete_era(&self.reader, &mut self.plan).await?;
            self.report_plan();
            let mut sender = Sender::new(schema.clone(), self.plan.next.mark.as_ref(), items);
            let mut outcome = match cluster {
                Some(cluster) if on_cluster::suits(&self.plan, &schema) => {
                    on_cluster::run(&self, cluster.as_ref(), &sender).await?
                }
                _ => local::run(&mut self, &mut sender).await?,
            };
            outcome.has_sent |= sender.has_sent;
            if let Some(next) = self.plan.conclude(outcome, &schema) {
                kept = next.kept;
                sender.item(Item::Position(next.position(&schema.table.name)?)).await?;
            }
        }
        self.reader.close().await;
        self.progress.update(|report| {
            report.kept = kept;
            report.checked_in_full = !matches!(self.plan.read, Read::Window | Read::Range);
        });
        let repeated = self.progress.report().repeated_keys;
        if repeated > 0 {
            tracing::warn!(
                "{}: {repeated} keys have several rows; the latest of each counts",
                schema.name
            );
        }
        Ok(())
    }

    pub(super) fn report_plan(&self) {
        self.progress.update(|report| {
            report.swept = self.plan.sweeps();
            if self.plan.reads_all() {
                report.estimated_rows = self.reader.schema.table.estimated_rows;
            }
        });
    }
}
