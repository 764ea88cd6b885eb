//! Writes a load in parts that nobody sees until its last.

use std::path::Path;

use duebridge_engine::store::{Group, StoreError, WriteBatch};
use duebridge_model::{Model, Update};
use jiff::{SignedDuration, Timestamp};

use super::chunk::{self, CHUNK_BYTES, ChunkWriter};
use super::entries::{Waiting, chunk_key, key};
use super::sorter::Sorter;
use crate::error::Result;
use crate::history::SequenceNumber;
use crate::kept;
use crate::records::{Keyspace, Records};
use crate::set_aside::{self, SetAside};

/// How much is gathered for one write.
const WRITE_BYTES: usize = 4 << 20;
/// A load gives up well before another hub could take its parts for a dead one's.
const LONGEST_LOAD: SignedDuration = SignedDuration::from_hours(2);
const ABANDONED_AFTER: SignedDuration = SignedDuration::from_hours(24);

/// Dropped before it is finished, it takes back what it has written.
pub(crate) struct Staging<'a> {
    records: &'a Records,
    started: Timestamp,
    waiting: Waiting,
    queued: u64,
    sorter: Sorter,
    scratch: Vec<u8>,
    chunk: ChunkWriter,
    chunks: Group,
    set_aside: Group,
    kept_text: Group,
    unwritten: usize,
    has_parts: bool,
}

impl<'a> Staging<'a> {
    pub(crate) fn new(records: &'a Records, folder: &Path, number: SequenceNumber) -> Self {
        Self {
            records,
            started: number.time,
            waiting: Waiting { load: number.id, ..Waiting::default() },
            queued: 0,
            sorter: Sorter::new(folder),
            scratch: Vec::new(),
            chunk: ChunkWriter::default(),
            chunks: Group::new(&records.keyspace(Keyspace::Chunks)),
            set_aside: Group::new(&records.keyspace(Keyspace::SetAside)),
            kept_text: Group::new(&records.keyspace(Keyspace::KeptText)),
            unwritten: 0,
            has_parts: false,
        }
    }

    /// The updates of one raw item.
    pub(crate) fn add(&mut self, updates: &[Update]) -> Result<()> {
        let key = updates.first().map_or("", |update| &update.key);
        Ok(self.sorter.add(key, |out| chunk::encode(updates, &mut self.scratch, out))?)
    }

    /// After the last raw item: writes all but the last part.
    pub(crate) fn seal(&mut self, model: &Model) -> Result<()> {
        std::mem::take(&mut self.sorter).drain(|raw_item| {
            self.chunk.add(model, raw_item);
            self.queued += 1;
            if self.chunk.len() >= CHUNK_BYTES {
                self.close_chunk()?;
            }
            self.write_if_full()
        })?;
        if self.chunk.len() > 0 { self.close_chunk() } else { Ok(()) }
    }

    pub(crate) fn set_aside(&mut self, item: &SetAside) -> Result<()> {
        let json = serde_json::to_vec(item)?;
        self.set_aside.put(&item.key(self.waiting.set_aside), &json);
        self.waiting.set_aside += 1;
        self.unwritten += json.len();
        self.write_if_full()
    }

    /// A piece of the load's own text.
    pub(crate) fn keep(&mut self, key: &str, piece: &[u8]) -> Result<()> {
        self.kept_text.put(key, piece);
        self.unwritten += piece.len();
        self.write_if_full()
    }

    fn close_chunk(&mut self) -> Result<()> {
        self.waiting.bytes.push(self.chunk.len() as u64);
        let packed = self.chunk.take()?;
        self.chunks.put(&chunk_key(self.waiting.load, self.waiting.ends.len()), &packed);
        self.waiting.ends.push(self.queued);
        self.unwritten += packed.len();
        Ok(())
    }

    fn take_parts(&mut self, changes: &mut WriteBatch) {
        for group in [&mut self.chunks, &mut self.set_aside, &mut self.kept_text] {
            changes.push(std::mem::replace(group, Group::new(group.space())));
        }
        self.unwritten = 0;
    }

    fn write_if_full(&mut self) -> Result<()> {
        if self.unwritten >= WRITE_BYTES {
            let mut changes = WriteBatch::default();
            self.records.put(
                Keyspace::Staged,
                &key(self.waiting.load),
                &(self.waiting.load, self.started),
                &mut changes,
            )?;
            self.take_parts(&mut changes);
            self.has_parts = true;
            self.records.store.write(None, &changes)?;
        }
        Ok(())
    }

    /// The changes that make a sealed load count. If they never land, the clean-up removes its earlier parts.
    pub(crate) fn finish(mut self, now: Timestamp) -> Result<WriteBatch> {
        if now.duration_since(self.started) > LONGEST_LOAD {
            return Err(StoreError::Unavailable("a load took over two hours, and was given up".into()).into());
        }
        let mut changes = WriteBatch::default();
        let key = key(self.waiting.load);
        self.take_parts(&mut changes);
        if self.queued + self.waiting.set_aside > 0 {
            self.records.put(Keyspace::Queue, &key, &self.waiting, &mut changes)?;
        }
        if std::mem::take(&mut self.has_parts) {
            changes.then(&self.records.keyspace(Keyspace::Staged)).delete(&key);
        }
        Ok(changes)
    }
}

impl Drop for Staging<'_> {
    fn drop(&mut self) {
        if self.has_parts
            && let Err(error) = discard(self.records, self.waiting.load)
        {
            tracing::warn!(%error, "the parts of a refused load stay until a later clean-up");
        }
    }
}

/// Removes the parts of loads that were never finished.
pub(crate) fn discard_abandoned(records: &Records, now: Timestamp) -> Result<()> {
    for record in records.scan::<(u64, Timestamp)>(Keyspace::Staged, "", None) {
        let (_, (load, started)) = record?;
        if now.duration_since(started) > ABANDONED_AFTER {
            discard(records, load)?;
        }
    }
    Ok(())
}

fn discard(records: &Records, load: u64) -> Result<()> {
    records.delete_prefix(Keyspace::Chunks, &key(load))?;
    records.delete_prefix(Keyspace::KeptText, &kept::key(load))?;
    set_aside::forget(records, load)?;
    records.delete_prefix(Keyspace::Staged, &key(load))
}
