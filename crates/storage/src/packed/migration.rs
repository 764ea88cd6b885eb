//! Packs the records that format 1 stored one by one, in steps that may stop anywhere.
//!
//! The old records stay as they are, and are the ones that are read, until all have been copied. Only then are they
//! deleted. How far that has come is a packed record, which is written under the lease after the work that it describes.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};

use duebridge_engine::store::{Lease, Record, StoreError, WriteBatch};
use serde::{Deserialize, Serialize};

use super::medium::Medium;
use super::records::Records;

const SPACE: &str = "store";
const KEY: &str = "migration";
/// A step reads more or fewer records, so that it holds about this much in memory.
const STEP_BYTES: usize = 4 << 20;
const FEWEST_RECORDS: usize = 16;
const MOST_RECORDS: usize = 16_384;

/// The records of format 1.
pub trait Unpacked: Send + Sync {
    /// As those of [`Store`](duebridge_engine::store::Store).
    fn get_many(
        &self,
        space: &str,
        keys: &[&str],
        found: &mut dyn FnMut(usize, &[u8]),
    ) -> Result<(), StoreError>;
    fn scan(
        &self,
        space: &str,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Record>, StoreError>;

    /// Some of the spaces, and where to go on if there may be more. A space may be named again.
    fn spaces(&self, position: Option<&str>) -> Result<(Vec<String>, Option<String>), StoreError>;

    /// Deletes some of a space's records, and says whether none is left.
    fn delete_some(&self, space: &str) -> Result<bool, StoreError>;

    /// Whether the medium has a place for blocks yet. It lacks one only if it was opened to be read.
    fn has_blocks(&self) -> bool {
        true
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Progress {
    Listing { spaces: BTreeSet<String>, position: Option<String> },
    Copying { spaces: Vec<String>, done: usize, after: Option<String>, limit: usize },
    Deleting { spaces: Vec<String> },
}

pub(super) struct Migration {
    old: Box<dyn Unpacked>,
    is_copied: AtomicBool,
    is_done: AtomicBool,
}

impl Migration {
    pub fn new(old: Box<dyn Unpacked>) -> Self {
        Self { old, is_copied: AtomicBool::new(false), is_done: AtomicBool::new(false) }
    }

    fn progress(&self, new: &Records<impl Medium>) -> Result<Progress, StoreError> {
        let stored = if self.old.has_blocks() { new.get(SPACE, KEY)? } else { None };
        let Some(stored) = stored else {
            return Ok(Progress::Listing { spaces: BTreeSet::new(), position: None });
        };
        let progress = serde_json::from_slice(&stored).map_err(|_| new.medium.damaged())?;
        self.note(&progress);
        Ok(progress)
    }

    fn note(&self, stored: &Progress) {
        if let Progress::Deleting { spaces } = stored {
            self.is_copied.store(true, Ordering::Relaxed);
            self.is_done.fetch_or(spaces.is_empty(), Ordering::Relaxed);
        }
    }

    pub fn is_copied(&self, new: &Records<impl Medium>) -> Result<bool, StoreError> {
        Ok(self.is_copied.load(Ordering::Relaxed) || matches!(self.progress(new)?, Progress::Deleting { .. }))
    }

    /// Reads the old records, or gives `None` if the packed ones count by now.
    pub fn read<T>(
        &self,
        new: &Records<impl Medium>,
        read: impl FnOnce(&dyn Unpacked) -> Result<T, StoreError>,
    ) -> Result<Option<T>, StoreError> {
        if self.is_copied.load(Ordering::Relaxed) {
            return Ok(None);
        }
        // The question comes after the read, since the deleting may have begun in the middle of it.
        let result = read(&*self.old);
        if self.is_copied(new)? { Ok(None) } else { result.map(Some) }
    }

    /// Makes one step, and says whether that was the last.
    pub fn step(&self, new: &Records<impl Medium>, lease: &Lease) -> Result<bool, StoreError> {
        if self.is_done.load(Ordering::Relaxed) {
            return Ok(true);
        }
        let mut writes = WriteBatch::default();
        let next = match self.progress(new)? {
            Progress::Listing { mut spaces, position } => {
                let (more, position) = self.old.spaces(position.as_deref())?;
                spaces.extend(more);
                match position {
                    Some(_) => Progress::Listing { spaces, position },
                    None => copying(spaces.into_iter().collect(), 0),
                }
            }
            Progress::Copying { spaces, done, after, limit } => {
                let space = spaces.get(done).ok_or_else(|| new.medium.damaged())?;
                let mut records = self.old.scan(space, "", after.as_deref(), limit)?;
                let copies = writes.then(space);
                records.iter().for_each(|(key, value)| copies.put(key, value));
                if records.len() < limit {
                    copying(spaces, done + 1)
                } else {
                    let bytes: usize = records.iter().map(|(key, value)| key.len() + value.len()).sum();
                    let limit = (limit * STEP_BYTES / bytes.max(1)).clamp(1, MOST_RECORDS.min(4 * limit));
                    Progress::Copying { spaces, done, after: records.pop().map(|(key, _)| key), limit }
                }
            }
            Progress::Deleting { mut spaces } => {
                let Some(space) = spaces.last() else { return Ok(true) };
                if self.old.delete_some(space)? {
                    spaces.pop();
                }
                Progress::Deleting { spaces }
            }
        };
        writes.then(SPACE).put(KEY, &serde_json::to_vec(&next).map_err(|_| new.medium.damaged())?);
        new.write(Some(lease), &writes)?;
        self.note(&next);
        Ok(self.is_done.load(Ordering::Relaxed))
    }
}

fn copying(spaces: Vec<String>, done: usize) -> Progress {
    match done < spaces.len() {
        true => Progress::Copying { spaces, done, after: None, limit: FEWEST_RECORDS },
        false => Progress::Deleting { spaces },
    }
}
