//! What a destination that cannot be read back was sent.
//!
//! A digest maps keys to numbers. For a keyed table these are each row's key and its hash. For rows
//! that are only appended they are each row's [`sums`] and the number of its copies.
//!
//! It is a stack of sorted runs, of which a later one overrides an earlier one, and each run is cut
//! into [`part`] files. A pass adds a run with its changes and merges the runs at the top, so a small
//! change writes little. An index file lists the runs, and the position names the index: new files
//! count exactly when the position is committed.
//!
//! Each file's name starts with the generation of the pass that wrote it. A keyed pass writes its
//! changes before it sends them. So `.changes` files of a generation that was never committed name
//! the keys of which the destination may hold anything.

pub(crate) mod cursor;
mod part;
pub(crate) mod sums;
#[cfg(test)]
mod tests;
pub(crate) mod writer;

use std::collections::HashSet;
use std::sync::Arc;

use connector_core::{Error, ErrorKind, Result, SourceFiles};
use serde::{Deserialize, Serialize};

use self::cursor::Cursor;
use self::part::{Part, PartReader};
use crate::executing::compare::sorter::Sorter;
use crate::planning::planner::DigestFolder;

const VERSION: u32 = 1;
const CHANGES: &str = "changes";
const MERGED: &str = "merged";
const INDEX: &str = "index";

/// The value of a key that is gone.
pub(crate) const DELETED: u64 = 0;
/// The value of a key that an interrupted pass may have changed.
pub(crate) const DOUBTFUL: u64 = 1;

/// A row's hash as a value.
pub(crate) fn value(hash: u128) -> u64 {
    ((hash >> 64) as u64).max(DOUBTFUL + 1)
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Index {
    version: u32,
    /// The destination's rows.
    rows: u64,
    /// The oldest first.
    runs: Vec<Run>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Run {
    entries: u64,
    parts: Vec<Part>,
}

#[derive(Clone)]
pub(crate) struct Digest {
    files: Arc<dyn SourceFiles>,
    /// The name of the index, if that and all of its parts are there.
    name: Option<String>,
    index: Index,
    /// The `.changes` files of passes that did not commit.
    interrupted: Vec<String>,
    has_successor: bool,
    /// Above that of every file.
    next_generation: u64,
}

fn generation(name: &str) -> Option<u64> {
    name.split_once('-')?.0.parse().ok()
}

fn damaged(files: &dyn SourceFiles, name: &str) -> Error {
    let message = format!("the digest's file {name} in {files} is damaged");
    Error::new(ErrorKind::Corrupt, "DIGEST_DAMAGED", message).with_help(
        "Bring it back from a backup, or delete that folder and run with --full-refresh to send every row again",
    )
}

async fn read_index(files: &dyn SourceFiles, name: &str) -> Result<Option<Index>> {
    #[derive(Deserialize)]
    struct Header {
        version: u32,
    }
    let Some(bytes) = files.read(name).await? else { return Ok(None) };
    let damaged = |cause| damaged(files, name).with_source(cause);
    if serde_json::from_slice::<Header>(&bytes).map_err(damaged)?.version > VERSION {
        let message = format!("a later release wrote the digest in {files}");
        return Err(
            Error::new(ErrorKind::Unsupported, "DIGEST_TOO_NEW", message).with_help("Upgrade Weir")
        );
    }
    serde_json::from_slice(&bytes).map(Some).map_err(damaged)
}

impl Index {
    fn part_names(&self) -> impl Iterator<Item = &String> {
        self.runs.iter().flat_map(|run| &run.parts).map(|part| &part.name)
    }
}

impl Digest {
    /// `name` is the index that the position names, if it names one.
    pub async fn open(files: Arc<dyn SourceFiles>, name: Option<&str>) -> Result<Self> {
        // Before the listing, so that a pass which has just deleted the index shows there.
        let index = match name {
            Some(name) => read_index(&*files, name).await?,
            None => None,
        };
        let listed: HashSet<_> = files.list().await?.into_iter().collect();
        let committed = name.and_then(generation).unwrap_or(0);
        let highest = listed.iter().filter_map(|name| generation(name)).max().unwrap_or(0);
        let mut digest = Self {
            files,
            name: None,
            index: Index::default(),
            interrupted: Vec::new(),
            has_successor: highest > committed,
            next_generation: highest.max(committed) + 1,
        };
        for file in &listed {
            if file.ends_with(CHANGES) && generation(file) > Some(committed) {
                digest.interrupted.push(file.clone());
            }
        }
        if let Some(name) = name
            && let Some(index) = index
            && index.part_names().all(|part| listed.contains(part))
        {
            digest.name = Some(name.to_owned());
            digest.index = index;
        }
        Ok(digest)
    }

    pub fn describe(&self) -> DigestFolder {
        DigestFolder {
            place: self.files.to_string(),
            is_durable: self.files.is_durable(),
            has_digest: self.name.is_some(),
            was_interrupted: !self.interrupted.is_empty(),
            has_successor: self.has_successor,
        }
    }

    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    pub fn rows(&self) -> u64 {
        self.index.rows
    }

    /// Starts again with no entries. The files stay until the next commit.
    pub fn clear(&mut self) {
        self.name = None;
        self.index = Index::default();
    }

    /// The entries, in the order of their keys.
    pub fn entries(&self) -> Cursor {
        Cursor::over_runs(&self.files, &self.index.runs, None)
    }

    /// The same, with the keys of interrupted passes as [`DOUBTFUL`].
    pub async fn entries_with_doubts(&self) -> Result<Cursor> {
        let mut doubts = Sorter::default();
        for name in &self.interrupted {
            let mut part = PartReader::open(&*self.files, name).await?;
            while let Some((key, _)) = part.entry() {
                doubts.push(key, 0, DOUBTFUL)?;
                part.advance().map_err(|_| damaged(&*self.files, name))?;
            }
        }
        Ok(Cursor::over_runs(&self.files, &self.index.runs, Some(doubts.finish()?)))
    }
}

/// Deletes what the committed index `name` does not need. Files of later passes stay.
pub(crate) async fn tidy(files: &dyn SourceFiles, name: &str) -> Result<()> {
    let Some(index) = read_index(files, name).await? else { return Ok(()) };
    let needed: HashSet<_> = index.part_names().collect();
    for file in files.list().await? {
        let is_settled = generation(&file).is_some_and(|own| Some(own) <= generation(name));
        if is_settled && file != name && !needed.contains(&file) {
            files.delete(&file).await?;
        }
    }
    Ok(())
}
