//! Finds the tables that a pipeline has filled, and that its source no longer lists.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use connector_core::Resume;

use crate::connector::TableName;
use crate::job::{Job, TableGroup};
use crate::plan::{Plan, Work};
use crate::target::Target;

/// A table that was dropped, renamed or excluded at its source. Its destination keeps its rows.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Gone {
    /// What reports called it.
    pub name: String,
    /// Where its rows are, in words.
    pub destination: String,
    /// False if it went before its first load, so that it has no rows there.
    pub was_loaded: bool,
}

/// Each table's target by its name, as of the last listing. None before the first.
#[derive(Default)]
pub(crate) struct Listed(Mutex<Option<BTreeMap<String, Target>>>);

impl Listed {
    /// The tables that have gone since the last call. For the first, the destination tells.
    pub async fn update(&self, groups: &[TableGroup], jobs: &[Job]) -> Vec<Gone> {
        let entry = |job: &Job| (job.name.clone(), job.target.clone());
        let now: BTreeMap<_, _> = jobs.iter().map(entry).collect();
        let before = self.0.lock().unwrap_or_else(PoisonError::into_inner).replace(now.clone());
        let Some(before) = before else { return at_destination(groups, jobs).await };
        let mut gone = Vec::new();
        for (name, target) in before.into_iter().filter(|(name, _)| !now.contains_key(name)) {
            tell_databases(groups, &name, &target).await;
            let destination = target.destination.to_string();
            gone.push(Gone { name, destination, was_loaded: has_position(&target).await });
        }
        gone
    }
}

impl Plan {
    /// For a command that reports no table as gone, so that it holds back the tables that a run would.
    pub(crate) async fn note_gone_tables(&self, jobs: &[Job]) {
        if let Work::Tables(groups) = &self.work {
            at_destination(groups, jobs).await;
        }
    }
}

/// The tables in the destination's folders that hold a position of this pipeline, and that are not
/// among `jobs`. What cannot be read there is not this pipeline's to report.
async fn at_destination(groups: &[TableGroup], jobs: &[Job]) -> Vec<Gone> {
    let mut gone = Vec::new();
    for group in groups {
        let Some(root) = group.target.destination.folder() else { continue };
        for place in group.database.places() {
            let folder = place.iter().fold(root.clone(), |folder, level| folder.table_child(level));
            for name in folder.children().await.unwrap_or_default() {
                let levels = [&place[..], std::slice::from_ref(&name)].concat();
                let table = TableName { name, levels };
                let Ok(target) = group.target.for_table(&table) else { continue };
                let destination = target.destination.to_string();
                let is_read = |job: &Job| job.target.destination.to_string() == destination;
                if !jobs.iter().any(is_read) && has_position(&target).await {
                    let name = table.levels.join(".");
                    tell_databases(groups, &name, &target).await;
                    gone.push(Gone { name, destination, was_loaded: true });
                }
            }
        }
    }
    gone
}

/// A table that has gone may be back under another name, which its mask does not cover.
async fn tell_databases(groups: &[TableGroup], name: &str, target: &Target) {
    if let Ok(Resume { position: Some(position), .. }) = target.resume().await {
        for group in groups {
            group.database.note_gone(name, &position);
        }
    }
}

async fn has_position(target: &Target) -> bool {
    match target.destination.summary(&target.pipeline).await {
        Ok(Some(summary)) => summary.last_commit.is_some(),
        Ok(None) => target.resume().await.is_ok_and(|resume| resume.position.is_some()),
        Err(_) => false,
    }
}
