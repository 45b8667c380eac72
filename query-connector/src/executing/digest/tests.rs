//! A digest against a map that gets the same changes.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Mutex;

use arrow::array::record_batch;
use bytes::Bytes;
use connector_core::async_trait;
use futures::executor::block_on;
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;

use super::writer::DigestWriter;
use super::*;
use crate::executing::compare::hashing::Casts;

#[derive(Default)]
struct Files(Mutex<BTreeMap<String, Vec<u8>>>);

#[async_trait]
impl SourceFiles for Files {
    fn is_durable(&self) -> bool {
        true
    }

    async fn list(&self) -> Result<Vec<String>> {
        Ok(self.0.lock().unwrap().keys().cloned().collect())
    }

    async fn read(&self, name: &str) -> Result<Option<Bytes>> {
        Ok(self.0.lock().unwrap().get(name).cloned().map(Bytes::from))
    }

    async fn write(&self, name: &str, content: Vec<u8>) -> Result<()> {
        self.0.lock().unwrap().insert(name.to_owned(), content);
        Ok(())
    }

    async fn delete(&self, name: &str) -> Result<()> {
        self.0.lock().unwrap().remove(name);
        Ok(())
    }
}

impl fmt::Display for Files {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("memory")
    }
}

type Map = BTreeMap<Vec<u8>, u64>;

async fn write(digest: Digest, changes: &Map) -> Result<String> {
    let mut writer = DigestWriter::new(digest);
    let mut run = writer.changes();
    for (key, value) in changes {
        run.push(key, *value).await?;
    }
    run.finish().await?;
    writer.finish(0).await
}

async fn collect(mut cursor: Cursor) -> Result<Map> {
    let (mut map, mut key) = (Map::new(), Vec::new());
    while let Some(value) = cursor.next(&mut key).await? {
        if value != DELETED {
            map.insert(key.clone(), value);
        }
    }
    Ok(map)
}

fn passes() -> impl Strategy<Value = Vec<(Map, bool)>> {
    let key = || (0..2000_u16).prop_map(|number| number.to_string().into_bytes());
    let value = || prop_oneof![Just(DELETED), 2..u64::MAX];
    let changes =
        prop_oneof![3 => btree_map(key(), value(), 0..9), 1 => btree_map(key(), value(), 0..900)];
    vec((changes, prop::bool::weighted(0.8)), 1..16)
}

proptest! {
    #![proptest_config(crate::seeded(24))]

    #[test]
    fn it_holds_what_was_committed_and_doubts_what_was_not(passes in passes()) {
        let files = Arc::new(Files::default());
        let (mut name, mut committed, mut doubted) = (None::<String>, Map::new(), Map::new());
        for (changes, commits) in passes {
            let digest = block_on(Digest::open(files.clone(), name.as_deref()))?;
            let written = block_on(write(digest, &changes))?;
            if commits {
                block_on(tidy(&*files, &written))?;
                name = Some(written);
                committed.extend(changes.clone());
                committed.retain(|_, value| *value != DELETED);
                doubted.clone_from(&committed);
            } else {
                doubted.extend(changes.keys().map(|key| (key.clone(), DOUBTFUL)));
            }

            let digest = block_on(Digest::open(files.clone(), name.as_deref()))?;
            prop_assert_eq!(&block_on(collect(digest.entries()))?, &committed);
            prop_assert_eq!(&block_on(collect(block_on(digest.entries_with_doubts())?))?, &doubted);
            let mut cursor = digest.entries();
            for key in changes.keys() {
                let found = block_on(cursor.take(key))?.filter(|value| *value != DELETED);
                prop_assert_eq!(found.as_ref(), committed.get(key));
            }
            if commits {
                let needed = digest.index.part_names().count() + 1;
                prop_assert_eq!(files.0.lock().unwrap().len(), needed);
                prop_assert!(digest.index.runs.len() <= 6);
            }
        }
    }
}

/// The entries of one row: by its key, and as an appended row.
fn sample() -> Map {
    let rows = record_batch!(("id", Int32, [7]), ("note", Utf8, ["é"]), ("x", Float64, [0.5]));
    let rows = rows.unwrap();
    let hash = value(Casts::default().hash_rows(&rows).unwrap()[0]);
    let sums = sums::of_rows(&rows, &["id".to_owned()], str::to_owned).unwrap()[0];
    [(vec![0x41, 7], hash), (sums.to_key().to_vec(), 2)].into()
}

const INDEX_NAME: &str = "0000000001-00000000.index";
const PART_NAME: &str = "0000000001-00000000-1.changes";

fn version_1() -> Arc<Files> {
    let index = include_bytes!("../../../fixtures/digest-v1/0000000001-00000000.index");
    let part = include_bytes!("../../../fixtures/digest-v1/0000000001-00000000-1.changes");
    let files = [(INDEX_NAME.to_owned(), index.to_vec()), (PART_NAME.to_owned(), part.to_vec())];
    Arc::new(Files(Mutex::new(files.into())))
}

#[test]
fn version_1_is_still_read_and_rows_still_hash_the_same() {
    let digest = block_on(Digest::open(version_1(), Some(INDEX_NAME))).unwrap();
    assert_eq!(block_on(collect(digest.entries())).unwrap(), sample());
}

#[test]
fn damage_and_a_later_version_are_named() {
    let files = version_1();
    files.0.lock().unwrap().get_mut(PART_NAME).unwrap()[9] ^= 1;
    let digest = block_on(Digest::open(files.clone(), Some(INDEX_NAME))).unwrap();
    assert_eq!(block_on(collect(digest.entries())).unwrap_err().code(), "DIGEST_DAMAGED");
    block_on(files.write(INDEX_NAME, br#"{"version":2}"#.to_vec())).unwrap();
    let opened = block_on(Digest::open(files, Some(INDEX_NAME)));
    assert_eq!(opened.err().unwrap().code(), "DIGEST_TOO_NEW");
}

#[test]
fn a_run_whose_digest_was_replaced_learns_that_it_is_stale() {
    let files = version_1();
    let open = || block_on(Digest::open(files.clone(), Some(INDEX_NAME))).unwrap();
    let opened_before = open();
    let later = block_on(write(open(), &sample())).unwrap();
    block_on(tidy(&*files, &later)).unwrap();

    assert_eq!(block_on(collect(opened_before.entries())).unwrap_err().code(), "STALE_WRITER");
    let found_after = open().describe();
    assert!(!found_after.has_digest && found_after.has_successor);
}

/// Each request is answered by the last of these, which then goes unless it is the only one.
struct Changing(Mutex<Vec<Arc<Files>>>);

impl Changing {
    fn now(&self) -> Arc<Files> {
        let mut states = self.0.lock().unwrap();
        if states.len() > 1 { states.pop().unwrap() } else { states[0].clone() }
    }
}

#[async_trait]
impl SourceFiles for Changing {
    fn is_durable(&self) -> bool {
        true
    }

    async fn list(&self) -> Result<Vec<String>> {
        self.now().list().await
    }

    async fn read(&self, name: &str) -> Result<Option<Bytes>> {
        self.now().read(name).await
    }

    async fn write(&self, name: &str, content: Vec<u8>) -> Result<()> {
        self.now().write(name, content).await
    }

    async fn delete(&self, name: &str) -> Result<()> {
        self.now().delete(name).await
    }
}

impl fmt::Display for Changing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("memory")
    }
}

#[test]
fn a_digest_that_is_replaced_while_it_is_opened_is_not_taken_for_lost() {
    let after = version_1();
    let rival = block_on(Digest::open(after.clone(), Some(INDEX_NAME))).unwrap();
    let later = block_on(write(rival, &sample())).unwrap();
    block_on(tidy(&*after, &later)).unwrap();

    let files = Arc::new(Changing(Mutex::new(vec![after, version_1()])));
    assert!(block_on(Digest::open(files, Some(INDEX_NAME))).unwrap().describe().has_successor);
}
