//! Tests a pipeline, and changes nothing.

use connector_core::{Finding, Guarantee, Result, Sink, Verdict};

use crate::job::Job;
use crate::{Notice, Plan};

/// What [`Plan::check`] found.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct CheckReport {
    /// The file as a whole, and then each table.
    pub checks: Vec<Check>,
}

/// The findings about one table, or about the file.
#[derive(Debug)]
#[non_exhaustive]
pub struct Check {
    /// The queue or table; none for the file.
    pub name: Option<String>,
    /// What was checked, and how it came out.
    pub findings: Vec<Finding>,
    /// What its source and its sink promise together, if the check got that far.
    pub guarantee: Option<Guarantee>,
}

impl CheckReport {
    /// The worst of the findings.
    pub fn verdict(&self) -> Verdict {
        let findings = self.checks.iter().flat_map(|check| &check.findings);
        findings.map(|finding| finding.verdict).max().unwrap_or(Verdict::Fine)
    }
}

impl Plan {
    /// Tests the connections, the rights and the data that a run needs, and changes nothing.
    pub async fn check(&self) -> CheckReport {
        let mut report = CheckReport::default();
        let mut add = |name, (findings, guarantee)| {
            let check = Check { name, findings, guarantee };
            self.notify(Notice::Checked(&check));
            report.checks.push(check);
        };
        let (jobs, errors) = self.jobs().await;
        self.note_gone_tables(&jobs).await;
        let mut findings =
            vec![Finding::fine("configuration", "every key is known, and every value is valid")];
        findings.extend(errors.iter().map(|error| Finding::failure("tables", error)));
        add(None, (findings, None));
        for job in jobs {
            add(Some(job.name.clone()), check_job(&job).await);
        }
        report
    }
}

async fn check_job(job: &Job) -> (Vec<Finding>, Option<Guarantee>) {
    let mut guarantee = None;
    let inspection = job.target.inspect().await;
    let resume = inspection.as_ref().map(|open| open.resume.clone()).unwrap_or_default();
    let (mut findings, layout) = job.input.check(&resume).await;
    match inspection {
        Err(error) => findings.push(Finding::failure("sink", &error)),
        Ok(mut inspection) => {
            findings.append(&mut inspection.findings);
            if let Some(layout) = layout {
                let prepared = inspection.sink.prepare(&layout).await;
                let promised = prepared.map(|own| own.and(layout.repeats.guarantee()));
                findings.push(of_sink(&promised));
                guarantee = promised.ok();
                if findings.iter().all(|finding| finding.verdict != Verdict::Failure) {
                    let destination = &job.target.destination;
                    findings.extend(destination.check_messages(&*job.input, &layout).await);
                }
            }
            if let Err(error) = inspection.sink.close().await {
                findings.push(Finding::failure("sink", &error));
            }
        }
    }
    (findings, guarantee)
}

fn of_sink(promised: &Result<Guarantee>) -> Finding {
    match promised {
        Ok(Guarantee::ExactlyOnce) => {
            Finding::fine("sink", "takes these columns and this mode, exactly once")
        }
        Ok(_) => Finding::fine("sink", "takes these columns and this mode, at least once"),
        Err(error) => Finding::failure("sink", error),
    }
}
