//! The loads that wait to be composed, oldest first.
//!
//! A load's updates are stored in chunks, and count only once its entry is in the queue. So a load of any
//! size is there whole or not at all.

mod chunk;
mod sorter;
mod staging;

use duebridge_engine::store::Changes;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

pub(crate) use chunk::{Chunk, StoredUpdate};
pub(crate) use staging::Staging;

use crate::error::Result;
use crate::pool::{Pool, Space};

/// A load's entry in the queue.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Waiting {
    pub load: u64,
    /// How many raw items each chunk and those before it have.
    ends: Vec<u64>,
    /// How many of them are composed.
    done: u64,
    pub set_aside: u64,
}

/// Some or all of the raw items that a load has left.
pub(crate) struct Portion {
    pub waiting: Waiting,
    pub size: u64,
}

/// Sorts the oldest first, unlike a history's key.
fn key(load: u64) -> String {
    format!("{load:016x}")
}

fn chunk_key(load: u64, index: usize) -> String {
    format!("{load:016x}/{index:06x}")
}

impl Waiting {
    pub(crate) fn left(&self) -> u64 {
        self.ends.last().map_or(0, |total| total.saturating_sub(self.done))
    }

    /// What it has left, a chunk at a time.
    pub(crate) fn portions(&self) -> impl Iterator<Item = Portion> {
        self.spans().filter(|(_, _, end)| *end > self.done).map(|(_, start, end)| {
            let done = start.max(self.done);
            Portion { waiting: Self { done, ..self.clone() }, size: end - done }
        })
    }

    /// Each chunk's index, with the numbers of its first raw item and of the next chunk's.
    fn spans(&self) -> impl Iterator<Item = (usize, u64, u64)> {
        let starts = [0].into_iter().chain(self.ends.iter().copied());
        starts.zip(&self.ends).enumerate().map(|(index, (start, end))| (index, start, *end))
    }
}

impl Portion {
    pub(crate) fn ends_load(&self) -> bool {
        self.size == self.waiting.left()
    }

    fn spans(&self) -> impl Iterator<Item = (usize, u64, u64)> {
        let (from, to) = (self.waiting.done, self.waiting.done + self.size);
        self.waiting.spans().filter(move |(_, start, end)| *end > from && *start < to)
    }
}

impl Pool {
    pub(crate) fn queue(&self) -> impl Iterator<Item = Result<Waiting>> {
        self.scan(Space::Queue, "", None).map(|record| record.map(|(_, waiting)| waiting))
    }

    pub(crate) fn has_queue(&self) -> Result<bool> {
        Ok(!self.store().scan(&self.space(Space::Queue), "", None, 1)?.is_empty())
    }

    pub(crate) fn is_queued(&self, load: u64) -> Result<bool> {
        Ok(self.get::<IgnoredAny>(Space::Queue, &key(load))?.is_some())
    }

    pub(crate) fn pending(&self) -> Result<u64> {
        self.queue().map(|waiting| Ok(waiting?.left())).sum()
    }

    /// The oldest loads that fit `most` raw items together; or a part of the oldest, if it alone has more.
    pub(crate) fn next_portions(&self, most: u64) -> Result<Vec<Portion>> {
        let (mut portions, mut room) = (Vec::new(), most);
        for waiting in self.queue() {
            let waiting = waiting?;
            if waiting.left() > room && room < most {
                break;
            }
            let size = waiting.left().min(room);
            room -= size;
            portions.push(Portion { waiting, size });
        }
        Ok(portions)
    }

    pub(crate) fn read_chunks(&self, portions: &[Portion]) -> Result<Vec<Chunk>> {
        let (mut keys, mut ranges) = (Vec::new(), Vec::new());
        for portion @ Portion { waiting, size } in portions {
            for (index, start, _) in portion.spans() {
                keys.push(chunk_key(waiting.load, index));
                ranges.push(waiting.done.saturating_sub(start)..waiting.done + size - start);
            }
        }
        let keys: Vec<&str> = keys.iter().map(String::as_str).collect();
        let mut stored = vec![Vec::new(); keys.len()];
        self.store().get_many(&self.space(Space::Chunks), &keys, &mut |index, bytes| {
            stored[index] = bytes.to_vec()
        })?;
        stored.into_iter().zip(ranges).map(|(bytes, range)| Ok(Chunk::open(&bytes, range)?)).collect()
    }

    pub(crate) fn dequeue(&self, portions: &[Portion], changes: &mut Changes) -> Result<()> {
        let queue = changes.then(&self.space(Space::Queue));
        for portion @ Portion { waiting, size } in portions {
            let rest = Waiting { done: waiting.done + size, ..waiting.clone() };
            match portion.ends_load() {
                true => queue.delete(&key(waiting.load)),
                false => queue.put(&key(waiting.load), &serde_json::to_vec(&rest)?),
            }
        }
        let chunks = changes.then(&self.space(Space::Chunks));
        for portion @ Portion { waiting, size } in portions {
            for (index, ..) in portion.spans().filter(|(.., end)| *end <= waiting.done + size) {
                chunks.delete(&chunk_key(waiting.load, index));
            }
        }
        Ok(())
    }
}
