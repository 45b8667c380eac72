//! Finds the log files that make up the newest version, and replays them.

use std::collections::{BTreeMap, HashSet};

use checkpoint::Folder;
use connector_core::Result;
use futures::{StreamExt, TryStreamExt};

use super::checkpoint::{last_checkpoint, read_checkpoint};
use super::features::unsupported;
use super::{Action, LOG, damaged};
use crate::data::DeletionVector;
use crate::io::Io;

pub(crate) fn commit_name(version: u64) -> String {
    format!("{version:020}.json")
}

/// The actions of commit `version` in the folder `log`, if it exists.
pub(crate) async fn read_commit(log: &Folder, version: u64) -> Result<Option<Vec<Action>>> {
    let name = commit_name(version);
    let Some(lines) = log.read(&name).await? else { return Ok(None) };
    let actions: Result<Vec<_>, _> =
        serde_json::Deserializer::from_slice(&lines).into_iter().collect();
    match actions {
        Ok(actions) if actions.is_empty() => Err(damaged(log, format!("{name} is empty"))),
        actions => actions.map(Some).map_err(|cause| damaged(log, format!("{name}: {cause}"))),
    }
}

/// The version that a log file belongs to, and the rest of its name.
pub(super) fn split_name(name: &str) -> Option<(u64, &str)> {
    let (version, rest) = name.split_once('.')?;
    Some((version.parse().ok().filter(|_| version.len() == 20)?, rest))
}

/// The checkpoints among `names` that have all of their parts.
pub(super) fn checkpoints<'a>(
    names: impl Iterator<Item = &'a String>,
) -> BTreeMap<u64, Vec<String>> {
    let mut parts: BTreeMap<(u64, usize), Vec<String>> = BTreeMap::new();
    for name in names {
        let Some((version, rest)) = split_name(name) else { continue };
        let count = match rest.split('.').collect::<Vec<_>>()[..] {
            ["checkpoint", "parquet"] => Some(1),
            ["checkpoint", _, count, "parquet"] => count.parse().ok().filter(|count| *count > 1),
            _ => None,
        };
        if let Some(count) = count {
            parts.entry((version, count)).or_default().push(name.clone());
        }
    }
    let whole = parts.into_iter().filter(|((_, count), names)| names.len() == *count);
    whole.map(|((version, _), names)| (version, names)).collect()
}

/// A version of a table: a checkpoint, if there is one, and the commits after it.
pub(crate) struct Listing {
    log: Folder,
    pub version: u64,
    checkpoint: Option<(u64, Vec<String>)>,
}

impl Listing {
    /// The newest version of the table in `folder`, up to `at_most`; none if there is no table.
    pub async fn find(folder: &Folder, at_most: u64) -> Result<Option<Self>> {
        let log = folder.child(LOG);
        let hint = last_checkpoint(&log).await?.filter(|hint| *hint <= at_most);
        for after in hint.map(|version| format!("{version:020}")).into_iter().chain([String::new()])
        {
            let mut names: Vec<_> =
                log.list(&after).await?.into_iter().map(|(name, _)| name).collect();
            names.retain(|name| split_name(name).is_some_and(|(version, _)| version <= at_most));
            let parts = || names.iter().filter_map(|name| split_name(name));
            if parts().any(|(_, rest)| rest.starts_with("checkpoint.") && rest.contains('-')) {
                return Err(unsupported(folder, "v2Checkpoint"));
            }
            let checkpoint = checkpoints(names.iter()).pop_last();
            if checkpoint.is_none() && !after.is_empty() {
                continue;
            }
            let commits = parts().filter(|(_, rest)| *rest == "json").map(|(version, _)| version);
            let version = commits.chain(checkpoint.as_ref().map(|(version, _)| *version)).max();
            return Ok(version.map(|version| Self { log, version, checkpoint }));
        }
        Ok(None)
    }

    /// Gives `take` the actions that stand at this version: the protocol, the metadata, each
    /// application's transaction, each live file, and the tombstone of each removed one.
    ///
    /// It goes from the newest commit back, so only what the commits touch is held in memory.
    pub fn replay(&self, io: &Io, mut take: impl FnMut(Action) -> Result<()>) -> Result<()> {
        let first = self.checkpoint.as_ref().map_or(0, |(version, _)| version + 1);
        let read = async |version| {
            let missing = || damaged(&self.log, format!("{} is missing", commit_name(version)));
            read_commit(&self.log, version).await?.ok_or_else(missing)
        };
        // On a disk each read takes a thread. A burst leaves a hundred, each with a cache of memory.
        let at_once = if self.log.local_path().is_some() { 1 } else { 16 };
        let mut commits =
            futures::stream::iter((first..=self.version).rev()).map(read).buffered(at_once);
        let mut decided = HashSet::new();
        while let Some(actions) = io.wait(commits.try_next())? {
            // Within one commit, an add outranks a remove of the same file.
            let (removes, others): (Vec<_>, Vec<_>) =
                actions.into_iter().partition(|action| action.remove.is_some());
            for action in others.into_iter().chain(removes) {
                if subject(&action).is_some_and(|subject| decided.insert(subject)) {
                    take(action)?;
                }
            }
        }
        for name in self.checkpoint.iter().flat_map(|(_, names)| names) {
            read_checkpoint(io, &self.log, name, |action| match subject(&action) {
                Some(subject) if !decided.contains(&subject) => take(action),
                _ => Ok(()),
            })?;
        }
        Ok(())
    }
}

/// What an action has the last word on.
#[derive(PartialEq, Eq, Hash)]
enum Subject {
    Protocol,
    Metadata,
    Application(String),
    File(String, Option<DeletionVector>),
}

fn subject(action: &Action) -> Option<Subject> {
    match action {
        Action { protocol: Some(_), .. } => Some(Subject::Protocol),
        Action { meta_data: Some(_), .. } => Some(Subject::Metadata),
        Action { txn: Some(txn), .. } => Some(Subject::Application(txn.app_id.clone())),
        _ => Some(Subject::File(action.file()?, action.deletion_vector().cloned())),
    }
}
