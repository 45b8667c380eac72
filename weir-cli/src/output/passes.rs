//! Prints what the runs of pipelines do.

use std::collections::HashSet;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use weir::connector::TableFigures;
use weir::{Changes, Notice, Pass, Plan, Report};

use super::progress::Progress;
use super::{count, counted};
use crate::output;

/// A shorter wait is not worth a line.
const LONG_WAIT: Duration = Duration::from_secs(10 * 60);

pub struct Printer {
    progress: Progress,
    /// A table's name then needs its pipeline's before it.
    has_several: bool,
    /// The pipelines that have had a run. From then on, people hear only of what changes.
    have_run: Mutex<HashSet<String>>,
}

impl Printer {
    pub fn new(plans: &[Plan]) -> Self {
        let has_several = plans.len() > 1;
        Self { progress: Progress::default(), has_several, have_run: Mutex::default() }
    }

    fn label(&self, pipeline: &str, table: &str) -> String {
        if self.has_several && pipeline != table {
            format!("{pipeline}/{table}")
        } else {
            table.to_owned()
        }
    }

    pub fn observe(&self, pipeline: &str, notice: &Notice<'_>) {
        let label = |table: &str| self.label(pipeline, table);
        self.progress.observe(notice, label);
        let mut have_run = self.have_run.lock().unwrap_or_else(PoisonError::into_inner);
        match notice {
            Notice::Passed(pass) => {
                let is_news = pass.changes != Changes::default() || !have_run.contains(pipeline);
                let (line, mut object) = match &pass.table {
                    Some(figures) if !pass.has_failed => of_table(pass, figures),
                    None if !pass.has_failed || pass.commits > 0 => of_queue(pass),
                    _ => return,
                };
                object["pipeline"] = pipeline.into();
                let seconds = pass.duration.as_secs_f64();
                let line = format!("{line} ({seconds:.1} s)");
                if is_news || output::is_json() {
                    output::result(&format!("{}: {line}", label(&pass.name)), &object);
                } else {
                    tracing::debug!("{}: {line}", pass.name);
                }
            }
            Notice::Ran(report) => {
                let is_first = have_run.insert(pipeline.to_owned());
                if is_first && report.tables.len() > 1 && !output::is_json() {
                    output::print(&output::escaped(&format!("{pipeline}: {}", totals(report))));
                }
            }
            Notice::Waiting { time, is_retry, .. } => {
                let wait = Duration::from_secs(time.as_secs_f64().ceil() as u64);
                if *is_retry {
                    let wait = humantime::format_duration(wait);
                    tracing::info!("trying what failed again in {wait}");
                } else if wait >= LONG_WAIT || !have_run.contains(pipeline) {
                    let start = SystemTime::now() + *time + Duration::from_millis(500);
                    let start = humantime::format_rfc3339_seconds(start);
                    tracing::info!("the next run starts at {start}");
                }
            }
            Notice::Previewed(name, preview) => {
                crate::commands::dry_run::print(&label(name), preview)
            }
            Notice::Gone(gone) if gone.was_loaded => {
                let mut gone = (*gone).clone();
                gone.name = label(&gone.name);
                output::gone(&gone);
            }
            Notice::Failed(failure) => {
                let subject = match &failure.table {
                    Some(table) => Some(label(table)),
                    None if self.has_several => Some(pipeline.to_owned()),
                    None => None,
                };
                output::error(subject.as_deref(), &failure.error);
            }
            _ => {}
        }
    }
}

/// Such as "15 tables: 3 changed, 11 with no change, 1 failed".
fn totals(report: &Report<Pass>) -> String {
    let (mut changed, mut same, mut stopped, mut failed) = (0, 0, 0, 0);
    for pass in &report.tables {
        let Changes { inserted, updated, deleted, .. } = pass.changes;
        if pass.has_failed {
            failed += 1;
        } else if pass.table.is_some_and(|figures| !figures.finished) {
            stopped += 1;
        } else if inserted + updated + deleted > 0 {
            changed += 1;
        } else {
            same += 1;
        }
    }
    let mut parts = Vec::new();
    for (number, what) in
        [(changed, "changed"), (same, "with no change"), (stopped, "stopped"), (failed, "failed")]
    {
        if number > 0 {
            parts.push(format!("{} {what}", count(number)));
        }
    }
    let mut line =
        format!("{}: {}", counted(report.tables.len() as u64, "table"), parts.join(", "));
    let others = report.failures.iter().filter(|failure| failure.table.is_none()).count();
    if others > 0 {
        line += &format!("; and {}", counted(others as u64, "other error"));
    }
    line
}

/// Its line for people, and its object for machines.
fn of_queue(pass: &Pass) -> (String, Value) {
    let Pass { read, commits, changes, duration, .. } = pass;
    let Changes { inserted, updated, deleted, duplicates, rejected, superseded, .. } = *changes;
    let mut line = format!("stored {}", counted(inserted, "message"));
    if !pass.reads_messages || !pass.has_a_row_a_message {
        line = format!(
            "read {}, inserted {}, updated {}, deleted {}",
            counted(*read, if pass.reads_messages { "message" } else { "row" }),
            counted(inserted, "row"),
            count(updated),
            count(deleted)
        );
    }
    if duplicates > 0 {
        line += &format!("; dropped {}", counted(duplicates, "duplicate"));
    }
    if superseded > 0 {
        line += &format!("; skipped {} older than the stored row", counted(superseded, "event"));
    }
    if rejected > 0 {
        line += &format!("; {} went to the rejects", counted(rejected, "message"));
    }
    let seconds = duration.as_secs_f64();
    (
        line,
        json!({
            "read": read, "inserted": inserted, "updated": updated, "deleted": deleted,
            "duplicates": duplicates, "rejected": rejected, "superseded": superseded,
            "commits": commits, "seconds": seconds,
        }),
    )
}

fn of_table(pass: &Pass, figures: &TableFigures) -> (String, Value) {
    let Pass { name, commits, changes, duration, .. } = pass;
    let Changes { inserted, updated, deleted, late, .. } = *changes;
    let TableFigures { rows_read, repeated_keys, kept, swept, finished, .. } = *figures;
    let mut line = format!(
        "read {}, inserted {}, updated {}, deleted {}",
        count(rows_read),
        count(inserted),
        count(updated),
        count(deleted)
    );
    if late > 0 {
        line += &format!("; {} found by a full check", counted(late, "late change"));
    }
    if kept > 0 {
        line += &output::kept_rows(kept);
    }
    if repeated_keys > 0 {
        line += &format!("; took the latest row of {}", counted(repeated_keys, "repeated key"));
    }
    if !finished {
        line = "stopped before the end, so nothing was changed".to_owned();
    }
    let seconds = duration.as_secs_f64();
    (
        line,
        json!({
            "table": name, "read": rows_read, "inserted": inserted, "updated": updated, "deleted": deleted,
            "swept": swept, "found_by_sweep": late, "repeated_keys": repeated_keys,
            "kept": kept, "finished": finished, "commits": commits, "seconds": seconds,
        }),
    )
}
