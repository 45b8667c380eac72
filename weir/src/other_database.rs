//! Stops a whole pipeline whose `url` has come to name another database.
//!
//! Each table has a guard of its own. But one that is empty, new or the same in both databases would
//! pass it, and take rows from the wrong one.

use connector_core::{Error, ErrorKind, Result};

use crate::connector::Start;
use crate::job::Job;
use crate::{Failure, Plan, RunOptions};

const REFUSALS: [&str; 2] = ["SOURCE_CHANGED", "POSITION_MISMATCH"];

/// The reasons why no table of `jobs` may be written. It changes nothing.
pub(crate) async fn check(plan: &Plan, jobs: &[Job], options: &RunOptions) -> Vec<Failure> {
    let mut failures = Vec::new();
    if jobs.len() < 2 {
        return failures;
    }
    for job in jobs.iter().filter(|job| options.reading(job).start == Start::Normal) {
        match compare(job, options).await {
            Ok(Found::SameAddress) => break,
            Err(error) if error.is_retryable() || REFUSALS.contains(&error.code()) => {
                let may_pass = error.is_retryable();
                failures.push(plan.fail(Some(&job.name), error));
                if may_pass {
                    break;
                }
            }
            // Its own pass will tell of any other error.
            Ok(Found::NothingAmiss) | Err(_) => {}
        }
    }
    if !failures.is_empty() {
        let message = "no table was changed, since `url` may not name the database of the last run";
        let error = Error::new(ErrorKind::Conflict, "RUN_HELD_BACK", message);
        failures.push(plan.fail(None, error.with_help("Deal with the errors before this one")));
    }
    failures
}

enum Found {
    /// The table was last read where it is read now, so the database is the pipeline's own.
    SameAddress,
    /// It is new, or its rows agree with those at the new address.
    NothingAmiss,
}

async fn compare(job: &Job, options: &RunOptions) -> Result<Found> {
    // A destination that cannot be opened is not written either.
    let Ok(resume) = job.target.resume().await else { return Ok(Found::NothingAmiss) };
    let Some(position) = &resume.position else { return Ok(Found::NothingAmiss) };
    if !job.input.has_moved(position) {
        return Ok(Found::SameAddress);
    }
    crate::dry_run::preview(job, options).await?;
    Ok(Found::NothingAmiss)
}
