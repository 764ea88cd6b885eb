//! Which loads wait, and how much of each is composed.

use duebridge_engine::store::WriteBatch;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::chunk::Chunk;
use crate::error::Result;
use crate::records::{Keyspace, Records};

/// How many bytes of updates one composition takes, unless a single chunk has more.
pub(super) const COMPOSITION_BYTES: u64 = 16 << 20;
/// Is assumed for a chunk that 0.1.0 has queued without its size.
const UNKNOWN_CHUNK_BYTES: u64 = 2 << 20;

/// A load's entry in the queue.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Waiting {
    pub load: u64,
    /// How many raw items each chunk and those before it have.
    pub(super) ends: Vec<u64>,
    /// How large each chunk is once it is unpacked.
    #[serde(default)]
    pub(super) bytes: Vec<u64>,
    /// How many of them are composed.
    pub(super) done: u64,
    pub set_aside: u64,
}

/// Some or all of the raw items that a load has left.
pub(crate) struct Segment {
    pub waiting: Waiting,
    pub size: u64,
}

/// Sorts the oldest first, unlike a history's key.
pub(super) fn key(load: u64) -> String {
    format!("{load:016x}")
}

pub(super) fn chunk_key(load: u64, index: usize) -> String {
    format!("{load:016x}/{index:06x}")
}

impl Waiting {
    pub(crate) fn left(&self) -> u64 {
        self.ends.last().map_or(0, |total| total.saturating_sub(self.done))
    }

    /// Whether it has several chunks, which takes about two thousand rows.
    pub(crate) fn is_large(&self) -> bool {
        self.bytes.len() > 1
    }

    /// How many of the raw items that it has left fit into `room` bytes, and how many bytes they take. The next chunk
    /// always counts as fitting.
    fn fitting(&self, room: u64) -> (u64, u64) {
        let (mut size, mut bytes) = (0, 0);
        for (index, _, end) in self.spans().filter(|(.., end)| *end > self.done) {
            let more = self.bytes.get(index).copied().unwrap_or(UNKNOWN_CHUNK_BYTES);
            if size > 0 && bytes + more > room {
                break;
            }
            (size, bytes) = (end - self.done, bytes + more);
        }
        (size, bytes)
    }

    /// What it has left, a chunk at a time.
    pub(crate) fn segments(&self) -> impl Iterator<Item = Segment> {
        self.spans().filter(|(_, _, end)| *end > self.done).map(|(_, start, end)| {
            let done = start.max(self.done);
            Segment { waiting: Self { done, ..self.clone() }, size: end - done }
        })
    }

    /// Each chunk's index, with the numbers of its first raw item and of the next chunk's.
    fn spans(&self) -> impl Iterator<Item = (usize, u64, u64)> {
        let starts = [0].into_iter().chain(self.ends.iter().copied());
        starts.zip(&self.ends).enumerate().map(|(index, (start, end))| (index, start, *end))
    }
}

impl Segment {
    pub(crate) fn ends_load(&self) -> bool {
        self.size == self.waiting.left()
    }

    fn spans(&self) -> impl Iterator<Item = (usize, u64, u64)> {
        let (from, to) = (self.waiting.done, self.waiting.done + self.size);
        self.waiting.spans().filter(move |(_, start, end)| *end > from && *start < to)
    }
}

#[derive(Clone)]
pub(crate) struct Queue {
    pub records: Records,
}

impl Queue {
    pub(crate) fn loads(&self) -> impl Iterator<Item = Result<Waiting>> {
        self.records.scan(Keyspace::Queue, "", None).map(|record| record.map(|(_, waiting)| waiting))
    }

    pub(crate) fn is_empty(&self) -> Result<bool> {
        Ok(self.records.store.scan(&self.records.keyspace(Keyspace::Queue), "", None, 1)?.is_empty())
    }

    pub(crate) fn contains(&self, load: u64) -> Result<bool> {
        Ok(self.records.get::<IgnoredAny>(Keyspace::Queue, &key(load))?.is_some())
    }

    pub(crate) fn pending(&self) -> Result<u64> {
        self.loads().map(|waiting| Ok(waiting?.left())).sum()
    }

    /// Whether a load up to this one still waits.
    pub(crate) fn has_up_to(&self, load: u64) -> Result<bool> {
        let first = self.records.store.scan(&self.records.keyspace(Keyspace::Queue), "", None, 1)?;
        Ok(first.first().is_some_and(|(first, _)| *first <= key(load)))
    }

    /// The oldest loads that fit `most` raw items and [`COMPOSITION_BYTES`] together; or a part of the oldest, if it
    /// alone has more.
    pub(crate) fn next_segments(&self, most: u64) -> Result<Vec<Segment>> {
        let mut segments = Vec::new();
        let (mut room, mut byte_room) = (most, COMPOSITION_BYTES);
        for waiting in self.loads() {
            let waiting = waiting?;
            let (size, bytes) = waiting.fitting(byte_room);
            let size = size.min(room);
            if (size < waiting.left() || bytes > byte_room) && room < most {
                break;
            }
            let is_cut = size < waiting.left();
            room -= size;
            byte_room = byte_room.saturating_sub(bytes);
            segments.push(Segment { waiting, size });
            if is_cut {
                break;
            }
        }
        Ok(segments)
    }

    pub(crate) fn read_chunks(&self, segments: &[Segment]) -> Result<Vec<Chunk>> {
        let mut keys = Vec::new();
        let mut ranges = Vec::new();
        for segment @ Segment { waiting, size } in segments {
            for (index, start, _) in segment.spans() {
                keys.push(chunk_key(waiting.load, index));
                ranges.push(waiting.done.saturating_sub(start)..waiting.done + size - start);
            }
        }
        let keys: Vec<&str> = keys.iter().map(String::as_str).collect();
        let mut stored = vec![Vec::new(); keys.len()];
        self.records.store.get_many(
            &self.records.keyspace(Keyspace::Chunks),
            &keys,
            &mut |index, bytes| stored[index] = bytes.to_vec(),
        )?;
        stored.into_iter().zip(ranges).map(|(bytes, range)| Ok(Chunk::open(&bytes, range)?)).collect()
    }

    pub(crate) fn dequeue(&self, segments: &[Segment], changes: &mut WriteBatch) -> Result<()> {
        let queue = changes.then(&self.records.keyspace(Keyspace::Queue));
        for segment @ Segment { waiting, size } in segments {
            let rest = Waiting { done: waiting.done + size, ..waiting.clone() };
            match segment.ends_load() {
                true => queue.delete(&key(waiting.load)),
                false => queue.put(&key(waiting.load), &serde_json::to_vec(&rest)?),
            }
        }
        let chunks = changes.then(&self.records.keyspace(Keyspace::Chunks));
        for segment @ Segment { waiting, size } in segments {
            for (index, ..) in segment.spans().filter(|(.., end)| *end <= waiting.done + size) {
                chunks.delete(&chunk_key(waiting.load, index));
            }
        }
        Ok(())
    }
}
