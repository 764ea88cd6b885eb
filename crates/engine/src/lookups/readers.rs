//! Links from a looked-up item to the items whose rows have read it.
//!
//! The links of one batch concern accounts from all over the index, so writing them there would rewrite the whole
//! index for each batch. They are appended to a log instead, and sorted into the index when there are many.

use std::collections::BTreeSet;

use duebridge_model::RowTypeId;
use duebridge_model::codec::{Damaged, Reader, put_text};
use twox_hash::XxHash3_128;

use super::{ItemCache, Subject};
use crate::keyspaces::{self, dirty_flag};
use crate::state::Committer;
use crate::store::{Chunks, Group, WriteBatch};
use crate::{CHUNK, Error, Ledgers};

/// The log is in parts, by the first hexadecimal digit of the subject. Each can be sorted in or searched by itself.
const PARTS: usize = 16;
/// How many of the log's records are in memory at a time. One holds a sixteenth of a batch's links.
const RECORDS: usize = 400;

impl Subject {
    fn part(self) -> usize {
        (self.0 >> 60) as usize
    }

    /// Its key in the index.
    fn key(self) -> String {
        format!("{:016x}", self.0)
    }
}

/// Links that are not stored yet.
#[derive(Default)]
pub(crate) struct NewLinks {
    parts: [Vec<u8>; PARTS],
    pub count: u64,
}

impl NewLinks {
    pub(crate) fn add(&mut self, subject: Subject, key: &str) {
        let part = &mut self.parts[subject.part()];
        part.extend_from_slice(&subject.0.to_le_bytes());
        put_text(key, part);
        self.count += 1;
    }

    /// Each record is named after its content, so a step that is made again adds nothing.
    pub(crate) fn into_writes(self, log: &str) -> Group {
        let mut records = Group::new(log);
        for (part, links) in self.parts.iter().enumerate().filter(|(_, links)| !links.is_empty()) {
            records.put(&format!("{part:x}{:032x}", XxHash3_128::oneshot(links)), links);
        }
        records
    }
}

fn logged_links(records: &[(String, Vec<u8>)]) -> Result<Vec<(Subject, &str)>, Damaged> {
    let mut links = Vec::new();
    for (_, bytes) in records {
        let mut reader = Reader::new(bytes);
        while !reader.rest().is_empty() {
            let subject = u64::from_le_bytes(reader.bytes(8)?.try_into().or(Err(Damaged))?);
            links.push((Subject(subject), reader.text()?));
        }
    }
    Ok(links)
}

fn indexed_keys(bytes: &[u8]) -> Result<Vec<&str>, Damaged> {
    let mut reader = Reader::new(bytes);
    std::iter::from_fn(|| (!reader.rest().is_empty()).then(|| reader.text())).collect()
}

pub(crate) struct Readers<'a> {
    pub ledgers: &'a Ledgers,
    pub committer: &'a mut Committer,
}

impl Readers<'_> {
    /// The objects whose rows look something up, or may wait for an id.
    fn objects(&self) -> Vec<String> {
        let rows = &self.ledgers.pool.model().rows;
        let may_wait = self.committer.state.has_awaited();
        let looks_up = |row_type: &RowTypeId| may_wait || !rows[*row_type].lookups.is_empty();
        rows.ids().filter(looks_up).map(|row_type| rows[row_type].name.clone()).collect()
    }

    /// Requeues the items whose rows looked up an item that has changed since.
    pub(crate) fn requeue_changed(&mut self, cache: &mut ItemCache) -> Result<(), Error> {
        let changed = self.ledgers.keyspaces.changed();
        loop {
            let flags = self.ledgers.keys(&changed, None, CHUNK)?;
            if flags.is_empty() {
                break;
            }
            self.sort_if_many()?;
            let subjects = flags.iter().map(|flag| Subject::of(keyspaces::flagged_key(flag))).collect();
            self.requeue(&subjects, cache)?;
            self.committer.writer.delete(&changed, &flags)?;
            if flags.len() < CHUNK {
                break;
            }
            self.committer.writer.check_deadline()?;
        }
        Ok(())
    }

    /// Requeues the items whose rows looked up one of these, and removes the links. One that still does is linked again.
    pub(crate) fn unlink(
        &mut self,
        subjects: &BTreeSet<Subject>,
        cache: &mut ItemCache,
    ) -> Result<(), Error> {
        self.sort()?;
        self.requeue(subjects, cache)?;
        let keys: Vec<String> = subjects.iter().map(|subject| subject.key()).collect();
        let indexes = self.objects().into_iter().map(|object| self.ledgers.keyspaces.links(&object));
        indexes.into_iter().try_for_each(|index| self.committer.writer.delete(&index, &keys))
    }

    fn requeue(&self, subjects: &BTreeSet<Subject>, cache: &mut ItemCache) -> Result<(), Error> {
        subjects.iter().for_each(|&subject| cache.forget(subject));
        let parts: BTreeSet<usize> = subjects.iter().map(|subject| subject.part()).collect();
        for object in self.objects() {
            let mut readers = Vec::new();
            for record in self.indexed(&object, subjects.iter().copied())? {
                readers.extend(indexed_keys(&record)?.into_iter().map(str::to_owned));
            }
            let log = self.ledgers.keyspaces.new_links(&object);
            for prefix in parts.iter().map(|part| format!("{part:x}")) {
                let store = self.ledgers.pool.store();
                for records in Chunks::new(RECORDS, |after, limit| store.scan(&log, &prefix, after, limit)) {
                    let records = records?;
                    let links = logged_links(&records)?.into_iter();
                    readers.extend(
                        links.filter(|link| subjects.contains(&link.0)).map(|link| link.1.to_owned()),
                    );
                }
            }
            readers.sort_unstable();
            for keys in readers.chunks(10 * CHUNK) {
                let mut writes = WriteBatch::default();
                let flags = writes.then(&self.ledgers.keyspaces.pending(&object));
                keys.iter().for_each(|key| flags.put(&dirty_flag(key, "w"), &[]));
                self.committer.writer.write(&writes)?;
            }
        }
        Ok(())
    }

    /// The index's record for each subject, which is empty where it has none.
    fn indexed(&self, object: &str, subjects: impl Iterator<Item = Subject>) -> Result<Vec<Vec<u8>>, Error> {
        let keys: Vec<String> = subjects.map(Subject::key).collect();
        let keys: Vec<&str> = keys.iter().map(String::as_str).collect();
        self.ledgers.pool.engine.read(
            &self.ledgers.keyspaces.links(object),
            &keys,
            |bytes| Ok(bytes.to_vec()),
        )
    }

    /// Keeps the log short enough to be searched in a few milliseconds.
    pub(crate) fn sort_if_many(&mut self) -> Result<(), Error> {
        let is_long =
            self.committer.state.unsorted_links > self.committer.writer.settings.most_unsorted_links();
        if is_long { self.sort() } else { Ok(()) }
    }

    fn sort(&mut self) -> Result<(), Error> {
        for object in self.objects() {
            let log = self.ledgers.keyspaces.new_links(&object);
            while let Some(first) = self.ledgers.keys(&log, None, 1)?.pop() {
                let part = first.get(..1).ok_or_else(Error::damaged)?;
                self.sort_in(&object, &self.ledgers.pool.store().scan(&log, part, None, RECORDS)?)?;
                self.committer.writer.renew_lease()?;
                self.committer.writer.check_deadline()?;
            }
        }
        self.committer.state.unsorted_links = 0;
        Ok(())
    }

    /// Moves these records of the log into the index.
    fn sort_in(&self, object: &str, records: &[(String, Vec<u8>)]) -> Result<(), Error> {
        let mut links = logged_links(records)?;
        links.sort_unstable();
        let by_subject = || links.chunk_by(|a, b| a.0 == b.0);
        let mut writes = WriteBatch::default();
        let index = writes.then(&self.ledgers.keyspaces.links(object));
        for (new, old) in by_subject().zip(self.indexed(object, by_subject().map(|links| links[0].0))?) {
            let mut keys = indexed_keys(&old)?;
            let known = keys.len();
            keys.extend(new.iter().map(|link| link.1));
            keys.sort();
            keys.dedup();
            if keys.len() > known {
                index.put_with(&new[0].0.key(), |out| keys.iter().for_each(|key| put_text(key, out)));
            }
        }
        let log = writes.then(&self.ledgers.keyspaces.new_links(object));
        records.iter().for_each(|(key, _)| log.delete(key));
        self.committer.writer.write(&writes)
    }
}
