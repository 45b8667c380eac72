//! Runs one pipeline again and again: on its schedule, and sooner after a failure.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::scheduler::{Scheduler, Tables};
use super::{Pass, RunError, RunOptions};
use crate::schedule::{Due, Schedule};
use crate::{Notice, Plan, Report};

const FIRST_RETRY: Duration = Duration::from_secs(1);
/// The longest wait after an error that may pass by itself, such as a server that is down.
const LONGEST_RETRY: Duration = Duration::from_secs(60);
/// The same after one that needs a person. Each try may read a whole table.
const LONGEST_RETRY_OF_LASTING: Duration = Duration::from_secs(15 * 60);

/// Ends at a shutdown, or once nothing is scheduled and nothing has failed. One loop makes every run
/// of the pipeline, so no two overlap. The report is that of the last.
pub(crate) async fn run(
    plan: &Plan,
    schedule: Option<&Schedule>,
    options: &RunOptions,
) -> Result<Report<Pass>, RunError> {
    let mut scheduler = Scheduler::new(plan, options);
    let mut report = Report::default();
    let mut scheduled = match schedule {
        Some(schedule) => schedule.next(None, Timestamp::now()),
        None => Due::after(Duration::ZERO),
    };
    let mut failures_in_a_row = 0;
    while !options.shutdown.is_cancelled() {
        let retry = retry_delay(&report, failures_in_a_row);
        let (due, time, tables) = match (scheduled.remaining(), retry) {
            (None, None) => break,
            (Some(time), None) => (scheduled, time, Tables::All),
            (Some(time), Some(delay)) if time <= delay => (scheduled, time, Tables::All),
            (_, Some(delay)) => (Due::after(delay), delay, Tables::Failed(&report.failures)),
        };
        let is_retry = matches!(tables, Tables::Failed(_));
        if !time.is_zero() {
            plan.notify(Notice::Waiting { time, is_retry });
        }
        if options.shutdown.run_until_cancelled(due.arrive()).await.is_none() {
            break;
        }
        let started = Instant::now();
        report = scheduler.round(tables).await?;
        plan.notify(Notice::Ran(&report));
        if !is_retry {
            let next = schedule.map(|schedule| schedule.next(Some(started), Timestamp::now()));
            scheduled = next.unwrap_or_default();
        }
        if failures_in_a_row > 0 && report.failures.is_empty() && !report.tables.is_empty() {
            tracing::info!("what had failed is working again");
        }
        let was_getting_on = report.tables.iter().any(|pass| pass.has_failed && pass.commits > 0);
        if report.failures.is_empty() || was_getting_on {
            failures_in_a_row = 0;
        }
        if !report.failures.is_empty() {
            failures_in_a_row += 1;
        }
    }
    report.into_outcome()
}

fn retry_delay(report: &Report<Pass>, failures_in_a_row: u32) -> Option<Duration> {
    if report.failures.is_empty() {
        return None;
    }
    let may_pass = report.failures.iter().any(|failure| failure.error.is_retryable());
    let longest = if may_pass { LONGEST_RETRY } else { LONGEST_RETRY_OF_LASTING };
    let factor = 2_u32.saturating_pow(failures_in_a_row.saturating_sub(1));
    Some(FIRST_RETRY.saturating_mul(factor).min(longest))
}
