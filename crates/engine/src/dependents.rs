//! Links from a parent's id to the items whose rows wait for it.
//!
//! An id has a record of its own, so that many can be tested for links in one read.

use std::collections::BTreeMap;

use duebridge_model::RowTypeId;

use crate::keyspaces::{self, END};
use crate::store::{Chunks, Group, WriteBatch};
use crate::writer::Writer;
use crate::{CHUNK, Error, Ledgers};

pub(crate) fn link(links: &mut Group, id: &str, object: &str, key: &str) {
    links.put(id, &[]);
    links.put(&format!("{id}{END}{object}{END}{key}"), &[]);
}

/// Flags items as pending when what they wait for has come.
pub(crate) struct Dependents<'a> {
    pub ledgers: &'a Ledgers,
    pub writer: &'a Writer,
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
        if ids.is_empty() {
            return Ok(());
        }
        let keyspace = &self.ledgers.keyspaces.waiting(object);
        let ids: Vec<&str> = ids.iter().map(String::as_str).collect();
        let linked = self.ledgers.pool.engine.read(keyspace, &ids, |_| Ok(true))?;
        let mut links = Vec::new();
        let mut done = Vec::new();
        for (id, _) in ids.into_iter().zip(linked).filter(|(_, linked)| *linked) {
            let prefix = format!("{id}{END}");
            for found in
                Chunks::new(CHUNK, |after, limit| self.writer.store.scan(keyspace, &prefix, after, limit))
            {
                links.extend(found?.into_iter().map(|(link, _)| link));
                if links.len() >= CHUNK {
                    self.follow(keyspace, &std::mem::take(&mut links), &[])?;
                }
            }
            done.push(id);
        }
        self.follow(keyspace, &links, &done)
    }

    fn follow(&self, keyspace: &str, links: &[String], ids: &[&str]) -> Result<(), Error> {
        let mut flags = BTreeMap::new();
        for (object, key) in links.iter().filter_map(|link| link.split_once(END)?.1.split_once(END)) {
            let group =
                flags.entry(object).or_insert_with(|| Group::new(&self.ledgers.keyspaces.pending(object)));
            group.put(&keyspaces::dirty_flag(key, "w"), &[]);
        }
        let mut writes = WriteBatch::default();
        flags.into_values().for_each(|group| writes.push(group));
        let gone = writes.then(keyspace);
        links.iter().map(String::as_str).chain(ids.iter().copied()).for_each(|key| gone.delete(key));
        self.writer.write(&writes)
    }
}
