//! Links from a subject, such as a parent's id or a looked-up item, to the items that depend on it.
//!
//! A subject has a record of its own, so that many can be tested for links in one read.

use std::collections::{BTreeMap, HashMap};

use crate::store::{Changes, Chunks, Group};
use duebridge_model::{ItemTypeId, Lookups, RowTypeId, Value};

use super::Publisher;
use crate::spaces::{self, END};
use crate::{CHUNK, Error, Pool};

pub(super) fn link(links: &mut Group, subject: &str, object: &str, key: &str) {
    links.put(subject, &[]);
    links.put(&format!("{subject}{END}{object}{END}{key}"), &[]);
}

impl Publisher {
    /// Whether any row waits for a row of this type.
    pub(super) fn is_awaited(&self, row_type: RowTypeId) -> Result<bool, Error> {
        let is_parent =
            self.model().rows.iter().flat_map(|row| &row.parents).any(|parent| parent.row == row_type);
        let waiting = self.ledgers.spaces.waiting(self.ledgers.object(row_type));
        Ok(is_parent && !self.ledgers.keys(&waiting, None, 1)?.is_empty())
    }

    /// Marks as pending what depends on any of `subjects`.
    pub(super) fn wake(&self, space: &str, subjects: &[String], unlink: bool) -> Result<(), Error> {
        let subjects: Vec<&str> = subjects.iter().map(String::as_str).collect();
        let linked = self.ledgers.pool.engine.read(space, &subjects, |_| Ok(true))?;
        let (mut links, mut done) = (Vec::new(), Vec::new());
        for (subject, _) in subjects.into_iter().zip(linked).filter(|(_, linked)| *linked) {
            let prefix = format!("{subject}{END}");
            for found in Chunks::new(CHUNK, |after, limit| self.store().scan(space, &prefix, after, limit)) {
                links.extend(found?.into_iter().map(|(link, _)| link));
                if links.len() >= CHUNK {
                    self.follow(space, &std::mem::take(&mut links), &[], unlink)?;
                }
            }
            done.push(subject);
        }
        self.follow(space, &links, &done, unlink)
    }

    fn follow(&self, space: &str, links: &[String], subjects: &[&str], unlink: bool) -> Result<(), Error> {
        let mut marks = BTreeMap::new();
        for (object, key) in links.iter().filter_map(|link| link.split_once(END)?.1.split_once(END)) {
            let group =
                marks.entry(object).or_insert_with(|| Group::new(&self.ledgers.spaces.pending(object)));
            group.put(&spaces::mark(key, "w"), &[]);
        }
        let mut changes = Changes::default();
        marks.into_values().for_each(|group| changes.push(group));
        if unlink {
            let gone = changes.then(space);
            links.iter().map(String::as_str).chain(subjects.iter().copied()).for_each(|key| gone.delete(key));
        }
        self.write(&changes)
    }

    /// Marks as pending the items whose rows looked up an item that has changed since.
    pub(super) fn wake_readers(&self) -> Result<(), Error> {
        let space = self.ledgers.spaces.changed();
        while self.rows.iter().any(|&row_type| !self.model().rows[row_type].lookups.is_empty()) {
            let marks = self.ledgers.keys(&space, None, CHUNK)?;
            let subjects: Vec<String> =
                marks.iter().map(|mark| spaces::marked_key(mark).to_owned()).collect();
            self.wake(&self.ledgers.spaces.readers(), &subjects, false)?;
            let mut changes = Changes::default();
            let cleared = changes.then(&space);
            marks.iter().for_each(|mark| cleared.delete(mark));
            self.write(&changes)?;
            if marks.len() < CHUNK {
                break;
            }
            self.check_deadline()?;
        }
        Ok(())
    }
}

/// Serves `lookup` from the store, and notes what was asked for.
pub(super) struct Finder<'a> {
    pool: &'a Pool,
    found: HashMap<String, Value>,
    pub asked: Vec<String>,
    /// Evaluation cannot fail, so the store's error waits here.
    pub error: Option<Error>,
}

impl<'a> Finder<'a> {
    pub(super) fn new(pool: &'a Pool) -> Self {
        Self { pool, found: HashMap::new(), asked: Vec::new(), error: None }
    }
}

impl Lookups for Finder<'_> {
    fn find(&mut self, pool: Option<&str>, item_type: ItemTypeId, key: &str) -> Value {
        let (pool, of) = (pool.unwrap_or(&self.pool.name), &self.pool.model().items[item_type]);
        let subject = spaces::looked_up(pool, &of.name, key);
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
