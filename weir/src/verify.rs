//! Compares each table with its source, and mends it on request.

use connector_core::{Changes, Error, ErrorKind, Pipeline, Result};

use crate::connector::{Access, Comparison, Destination, Differences, Reading, Start};
use crate::job::Job;
use crate::plan::Work;
use crate::{Notice, Plan, Report, RunOptions, other_database, usage};

/// What [`Plan::verify`] does with a table that differs from its source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repair {
    /// It only reports it.
    No,
    /// It mends the rows that differ, in one commit.
    Yes,
}

/// What was found of one destination.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Verification {
    /// That of a database table.
    Table(Box<TableCheck>),
    /// That of a queue, which keeps nothing to compare with.
    Queue(IdCheck),
}

/// How a destination differs from its source table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TableCheck {
    /// The table.
    pub name: String,
    /// What was found, before any repair.
    pub found: Comparison,
    /// What a repair changed.
    pub repaired: Option<Changes>,
}

/// Whether a queue's table has an id twice.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct IdCheck {
    /// The pipeline, or one of the tables that its `decode` fills.
    pub name: String,
    /// The table's rows, if they are known.
    pub rows: Option<u64>,
    /// The ids that it has more than once.
    pub repeated: Differences,
}

impl Verification {
    /// Whether the destination is right, after any repair.
    pub fn agrees(&self) -> bool {
        match self {
            Self::Table(table) => table.found.agrees() || table.repaired.is_some(),
            Self::Queue(ids) => ids.repeated.count == 0,
        }
    }
}

impl Report<Verification> {
    /// Whether every destination could be verified, and is right.
    pub fn agrees(&self) -> bool {
        self.failures.is_empty() && self.tables.iter().all(Verification::agrees)
    }
}

impl Plan {
    /// Compares each table with its source, or looks for a queue's ids that are stored twice.
    pub async fn verify(&self, repair: Repair) -> Result<Report<Verification>> {
        let mut report = Report::default();
        if let Work::Queue(job) = &self.work
            && !job.input.can_refresh()
        {
            if repair == Repair::Yes {
                let message =
                    "--repair is for databases: a queue keeps nothing to mend a table from";
                return Err(usage(message, "Leave it out"));
            }
            let routed = job.target.destination.routed_tables(&job.target.pipeline).await?;
            let mut tables: Vec<_> = routed.iter().map(|(name, table)| (name, &**table)).collect();
            if tables.is_empty() {
                tables.push((&job.name, &*job.target.destination));
            }
            for (name, table) in tables {
                let verification = Verification::Queue(check_ids(job, name, table).await?);
                self.notify(Notice::Verified(&verification));
                report.tables.push(verification);
            }
            return Ok(report);
        }
        let (jobs, errors) = self.jobs().await;
        for error in errors {
            report.failures.push(self.fail(None, error));
        }
        self.note_gone_tables(&jobs).await;
        if repair == Repair::Yes {
            let refusals = other_database::check(self, &jobs, &RunOptions::default()).await;
            if !refusals.is_empty() {
                report.failures.extend(refusals);
                return Ok(report);
            }
        }
        for job in jobs {
            match self.verify_table(&job, repair).await {
                Ok(table) => report.tables.push(Verification::Table(table.into())),
                Err(error) => report.failures.push(self.fail(Some(&job.name), error)),
            }
        }
        Ok(report)
    }

    async fn verify_table(&self, job: &Job, repair: Repair) -> Result<TableCheck> {
        let found = job.input.compare(job.target.resume().await?).await?;
        let mut table = TableCheck { name: job.name.clone(), found, repaired: None };
        self.notify(Notice::Verified(&Verification::Table(table.clone().into())));
        if repair == Repair::Yes && table.found.has_too_many_deletes {
            let message = "a repair would delete more rows than `max_deletes` allows";
            return Err(Error::new(ErrorKind::Conflict, "TOO_MANY_DELETES", message).with_help(
                "Nothing was changed. If those rows should go, use `weir run` with --resync",
            ));
        }
        if repair == Repair::Yes && !table.found.agrees() {
            // A table that is read by commit can only be sent again.
            let start = if job.input.can_refresh() { Start::FullRefresh } else { Start::Resync };
            let reader = job.input.reader(Reading { start, ends_when_empty: true });
            let changes =
                Pipeline::new(reader.source, job.target.sink(Access::Write)?).run().await?;
            self.notify(Notice::Repaired(&job.name, changes));
            table.repaired = Some(changes);
        }
        Ok(table)
    }
}

async fn check_ids(job: &Job, name: &str, destination: &dyn Destination) -> Result<IdCheck> {
    let column = job.input.id_column()?;
    let repeated = Differences { help: column.help, ..destination.repeats(&column.name).await? };
    let rows = destination.summary(&job.target.pipeline).await?.and_then(|summary| summary.rows);
    Ok(IdCheck { name: name.to_owned(), rows, repeated })
}
