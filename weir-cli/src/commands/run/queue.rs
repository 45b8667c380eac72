//! Runs a queue's pipeline.

use std::sync::Arc;
use std::time::Instant;

use connector_core::{CancellationToken, Event, Pipeline};
use serde_json::json;
use solace_source::{End, SolaceSource};

use super::Arguments;
use crate::failure::Outcome;
use crate::file::PipelineFile;
use crate::output::progress::Progress;
use crate::output::{self, counted};
use crate::wiring::QueuePlan;

pub async fn run(
    file: &PipelineFile,
    plan: QueuePlan,
    arguments: &Arguments,
    shutdown: CancellationToken,
) -> Outcome {
    let QueuePlan { source, destination } = plan;
    let name = &destination.pipeline;
    let source = SolaceSource::new(source).with_end(if arguments.once {
        End::WhenEmpty
    } else {
        End::Never
    });
    let progress = Progress::new(name);
    let (observer, opened) =
        (Arc::clone(&progress), format!("{name}: connected, and writing to {destination}"));
    let mut pipeline = Pipeline::new(source, destination.sink(arguments.adopt)?)
        .with_shutdown(shutdown)
        .with_observer(move |event| {
            if let Event::Opened { .. } = event {
                tracing::info!("{opened}");
            }
            observer.observe(&event, None);
        });
    let started = Instant::now();
    let outcome = pipeline.run().await;
    let (tally, seconds) = (progress.finish(outcome.is_err()), started.elapsed().as_secs_f64());
    let (stored, duplicates) = (tally.changes.inserted, tally.changes.duplicates);
    if outcome.is_ok() || tally.commits > 0 {
        let (messages, commits) = (counted(stored, "message"), counted(tally.commits, "commit"));
        output::result(
            &format!(
                "{name}: stored {messages} in {commits}, dropped {} ({seconds:.1} s)",
                counted(duplicates, "duplicate")
            ),
            &json!({"pipeline": name, "read": tally.read, "inserted": stored, "duplicates": duplicates, "commits": tally.commits, "seconds": seconds}),
        );
    }
    outcome.map(drop).map_err(|error| file.locate(&[], error))
}
