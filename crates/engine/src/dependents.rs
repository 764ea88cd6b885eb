//! Links from a subject, such as a parent's id or a looked-up item, to the items that depend on it.
//!
//! A subject has a record of its own, so that many can be tested for links in one read.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use duebridge_model::{ItemTypeId, Lookups, RawTypeId, RowTypeId, Value};

use crate::keyspaces::{self, END};
use crate::store::{Chunks, Group, WriteBatch};
use crate::writer::Writer;
use crate::{CHUNK, Error, Ledgers, Pool};

pub(crate) fn link(links: &mut Group, subject: &str, object: &str, key: &str) {
    links.put(subject, &[]);
    links.put(&format!("{subject}{END}{object}{END}{key}"), &[]);
}

/// Flags items as pending when something that they depend on has changed.
pub(crate) struct Dependents<'a> {
    pub ledgers: &'a Ledgers,
    pub writer: &'a Writer,
}

#[derive(Clone, Copy, PartialEq)]
enum Links {
    Keep,
    Remove,
}

impl Dependents<'_> {
    /// Whether any row waits for a row of this type.
    pub(crate) fn is_awaited(&self, row_type: RowTypeId) -> Result<bool, Error> {
        let mut parents = self.ledgers.pool.model().rows.iter().flat_map(|row| &row.parents);
        let waiting = self.ledgers.keyspaces.waiting(self.ledgers.object(row_type));
        Ok(parents.any(|parent| parent.row == row_type) && !self.ledgers.keys(&waiting, None, 1)?.is_empty())
    }

    /// Requeues the items that wait for one of these ids. One that still has to wait is then linked again.
    pub(crate) fn requeue_waiting(&self, object: &str, ids: &[String]) -> Result<(), Error> {
        self.requeue(&self.ledgers.keyspaces.waiting(object), ids, Links::Remove)
    }

    /// Requeues the items whose rows looked up an item that has changed since.
    pub(crate) fn requeue_readers(&self) -> Result<(), Error> {
        let changed = self.ledgers.keyspaces.changed();
        while self.ledgers.pool.model().rows.iter().any(|row| !row.lookups.is_empty()) {
            let flags = self.ledgers.keys(&changed, None, CHUNK)?;
            let subjects: Vec<String> =
                flags.iter().map(|flag| keyspaces::flagged_key(flag).to_owned()).collect();
            self.requeue(&self.ledgers.keyspaces.readers(), &subjects, Links::Keep)?;
            self.writer.delete(&changed, &flags)?;
            if flags.len() < CHUNK {
                break;
            }
            self.writer.check_deadline()?;
        }
        Ok(())
    }

    /// Requeues the items whose rows looked up one of these, and removes the links. One that still does is linked again.
    pub(crate) fn unlink_readers(&self, item_type: ItemTypeId, keys: &[&str]) -> Result<(), Error> {
        let pool = &self.ledgers.pool;
        let subject = |key: &&str| keyspaces::looked_up(&pool.name, &pool.model().items[item_type].name, key);
        let subjects: Vec<String> = keys.iter().map(subject).collect();
        self.requeue(&self.ledgers.keyspaces.readers(), &subjects, Links::Remove)
    }

    fn requeue(&self, keyspace: &str, subjects: &[String], then: Links) -> Result<(), Error> {
        if subjects.is_empty() {
            return Ok(());
        }
        let subjects: Vec<&str> = subjects.iter().map(String::as_str).collect();
        let linked = self.ledgers.pool.engine.read(keyspace, &subjects, |_| Ok(true))?;
        let mut links = Vec::new();
        let mut done = Vec::new();
        for (subject, _) in subjects.into_iter().zip(linked).filter(|(_, linked)| *linked) {
            let prefix = format!("{subject}{END}");
            for found in
                Chunks::new(CHUNK, |after, limit| self.writer.store.scan(keyspace, &prefix, after, limit))
            {
                links.extend(found?.into_iter().map(|(link, _)| link));
                if links.len() >= CHUNK {
                    self.follow(keyspace, &std::mem::take(&mut links), &[], then)?;
                }
            }
            done.push(subject);
        }
        self.follow(keyspace, &links, &done, then)
    }

    fn follow(&self, keyspace: &str, links: &[String], subjects: &[&str], then: Links) -> Result<(), Error> {
        let mut flags = BTreeMap::new();
        for (object, key) in links.iter().filter_map(|link| link.split_once(END)?.1.split_once(END)) {
            let group =
                flags.entry(object).or_insert_with(|| Group::new(&self.ledgers.keyspaces.pending(object)));
            group.put(&keyspaces::dirty_flag(key, "w"), &[]);
        }
        let mut writes = WriteBatch::default();
        flags.into_values().for_each(|group| writes.push(group));
        if then == Links::Remove {
            let gone = writes.then(keyspace);
            links.iter().map(String::as_str).chain(subjects.iter().copied()).for_each(|key| gone.delete(key));
        }
        self.writer.write(&writes)
    }
}

/// Serves `lookup` from the store, and notes what was asked for.
pub(crate) struct Finder<'a> {
    pool: &'a Pool,
    unreadable: &'a BTreeSet<String>,
    found: HashMap<String, Value>,
    pub asked: Vec<String>,
    /// Evaluation cannot fail, so the store's error waits here.
    pub error: Option<Error>,
}

impl<'a> Finder<'a> {
    pub(crate) fn new(pool: &'a Pool, unreadable: &'a BTreeSet<String>) -> Self {
        Self { pool, unreadable, found: HashMap::new(), asked: Vec::new(), error: None }
    }
}

impl Lookups for Finder<'_> {
    fn is_readable(&self, source: RawTypeId) -> bool {
        !self.unreadable.contains(&self.pool.model().raws[source].name)
    }

    fn find(&mut self, pool: Option<&str>, item_type: ItemTypeId, key: &str) -> Value {
        let (pool, of) = (pool.unwrap_or(&self.pool.name), &self.pool.model().items[item_type]);
        let subject = keyspaces::looked_up(pool, &of.name, key);
        self.asked.push(subject.clone());
        let read = || match self.pool.engine.pool(pool).items(item_type, &[key]) {
            Ok(items) => items
                .iter()
                .find(|item| item.is_live())
                .map_or(Value::Null, |item| Value::Record(of.record(key, item))),
            Err(error) => {
                self.error = Some(error);
                Value::Null
            }
        };
        self.found.entry(subject).or_insert_with(read).clone()
    }
}
