//! One round of a pipeline: the passes of a database's tables, several at a time, or a queue's run.

use std::collections::HashMap;

use connector_core::{Error, Result};
use tokio::task::JoinSet;
use tracing::Instrument;

use super::RunOptions;
use super::runner::{Pass, Runner};
use crate::job::{Job, TableGroup};
use crate::plan::Work;
use crate::{Failure, Notice, Plan, Report, other_database};

/// Each table under way holds some tens of MiB.
const MOST_AT_ONCE: usize = 4;

/// Which tables a round is for.
#[derive(Clone, Copy)]
pub(super) enum Tables<'a> {
    /// All of them, in a run with no other round. The error of a lone table is then the run's own.
    Once,
    All,
    /// Those of these failures, or all of them if one failure is no table's.
    Failed(&'a [Failure]),
}

impl Tables<'_> {
    fn include(self, job: &Job) -> bool {
        let Self::Failed(failures) = self else { return true };
        failures.iter().any(|failure| failure.table.as_ref().is_none_or(|name| *name == job.name))
    }
}

pub(super) struct Scheduler<'a> {
    plan: &'a Plan,
    /// None for a queue.
    groups: &'a [TableGroup],
    options: &'a RunOptions,
    /// By their tables' names.
    runners: HashMap<String, Runner>,
    /// The tables that the options name were there once. One may be dropped later.
    has_checked_names: bool,
    /// The database is known to be the one that filled the tables.
    has_checked_database: bool,
}

impl<'a> Scheduler<'a> {
    pub fn new(plan: &'a Plan, options: &'a RunOptions) -> Self {
        let groups = match &plan.work {
            Work::Queue(_) => &[][..],
            Work::Tables(groups) => groups,
        };
        Self {
            plan,
            groups,
            options,
            runners: HashMap::new(),
            has_checked_names: false,
            has_checked_database: false,
        }
    }

    /// The tables to read now, and a report of those that are gone or cannot be listed.
    pub async fn list(&mut self) -> Result<(Vec<Job>, Report<Pass>)> {
        let Self { plan, groups, options, runners, has_checked_names, has_checked_database } = self;
        let Some((jobs, errors)) = options.shutdown.run_until_cancelled(plan.jobs()).await else {
            return Ok(Default::default());
        };
        if errors.is_empty() && !std::mem::replace(has_checked_names, true) {
            options.resync.check(&jobs)?;
            options.full_refresh.check(&jobs)?;
        }
        let mut report = Report::default();
        if !*has_checked_database {
            let checking = other_database::check(plan, &jobs, options);
            let Some(refusals) = options.shutdown.run_until_cancelled(checking).await else {
                return Ok(Default::default());
            };
            if !refusals.is_empty() {
                report.failures = refusals;
                return Ok((Vec::new(), report));
            }
            *has_checked_database = errors.is_empty();
        }
        if errors.is_empty() {
            report.gone = plan.listed.update(groups, &jobs).await;
        }
        for gone in &report.gone {
            runners.remove(&gone.name);
            plan.notify(Notice::Gone(gone));
        }
        for error in errors {
            report.failures.push(plan.fail(None, error));
        }
        Ok((options.narrow(jobs)?, report))
    }

    /// One pass over each of these tables that there is now.
    pub async fn round(&mut self, tables: Tables<'_>) -> Result<Report<Pass>> {
        let (mut jobs, mut report) = self.list().await?;
        jobs.retain(|job| tables.include(job));
        let Self { plan, groups, options, runners, .. } = self;
        let is_alone =
            jobs.len() == 1 && report.failures.is_empty() && matches!(tables, Tables::Once);
        let mut due = Vec::new();
        for job in &jobs {
            match runners.remove(&job.name).map_or_else(|| Runner::new(plan, job, options), Ok) {
                Ok(runner) => due.push(runner),
                Err(error) => report.failures.push(plan.fail(None, error)),
            }
        }

        let connections = groups.iter().map(|group| group.database.max_connections()).min();
        let at_once = connections.unwrap_or(1).clamp(1, MOST_AT_ONCE);
        let mut due = due.into_iter();
        let mut running = JoinSet::new();
        loop {
            for mut runner in due.by_ref().take(at_once - running.len()) {
                running.spawn(async move { (runner.pass().await, runner) }.in_current_span());
            }
            let Some(ended) = running.join_next().await else { return Ok(report) };
            let ((pass, outcome), runner) = match ended {
                Ok(ended) => ended,
                Err(cause) => {
                    let error = Error::internal("a table's task stopped").with_source(cause);
                    report.failures.push(plan.fail(None, error));
                    continue;
                }
            };
            // The next listing may no longer hold it back, and a runner keeps its settings.
            if !outcome.as_ref().is_err_and(|error| error.code() == "TABLE_HELD_BACK") {
                runners.insert(pass.name.clone(), runner);
            }
            match outcome {
                Err(error) if is_alone => return Err(plan.file.locate(error)),
                Err(error) => report.failures.push(plan.fail(Some(&pass.name), error)),
                Ok(()) => {}
            }
            report.tables.push(pass);
        }
    }
}
