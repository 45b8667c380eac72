//! Finds what a run would do, and writes nothing.

use std::time::Instant;

use connector_core::{Error, Result};

use crate::connector::{Access, Preview};
use crate::job::Job;
use crate::target::Inspection;
use crate::{Notice, Pass, Plan, Report, RunError, RunOptions, usage};

/// A pass for each of `jobs`, which has no commits. `report` holds what is known of the listing.
pub(crate) async fn run(
    plan: &Plan,
    jobs: &[Job],
    options: &RunOptions,
    mut report: Report<Pass>,
) -> Result<Report<Pass>, RunError> {
    let is_alone = jobs.len() == 1 && report.failures.is_empty();
    for job in jobs {
        let started = Instant::now();
        let Some(found) = options.shutdown.run_until_cancelled(preview(job, options)).await else {
            break;
        };
        match found {
            Ok(preview) => {
                plan.notify(Notice::Previewed(&job.name, &preview));
                report.tables.push(Pass {
                    name: job.name.clone(),
                    read: preview.rows_read,
                    changes: preview.changes,
                    duration: started.elapsed(),
                    preview: Some(preview),
                    ..Pass::default()
                });
            }
            Err(error) if is_alone => return Err(plan.file.locate(error).into()),
            Err(error) => report.failures.push(plan.fail(Some(&job.name), error)),
        }
    }
    report.into_outcome()
}

pub(crate) async fn preview(job: &Job, options: &RunOptions) -> Result<Preview> {
    let access = if options.adopt { Access::InspectAsAdopted } else { Access::Inspect };
    let Inspection { mut sink, resume, .. } = job.target.inspect_with(access).await?;
    let found = async {
        let (preview, layout) = job.input.preview(options.reading(job), &resume).await?;
        sink.prepare(&layout).await?;
        Ok(preview)
    };
    let found = found.await;
    let closed = sink.close().await;
    found.and_then(|preview| closed.map(|()| preview))
}

pub(crate) fn refuse_queue() -> Error {
    usage(
        "--dry-run is for databases: a stream cannot be compared with its table without taking its messages",
        "`weir check` tests the pipeline and `weir status` counts what waits. Neither takes a message",
    )
}
