//! Which IDocs a pool has loaded before.

use std::collections::BTreeSet;

use duebridge_engine::store::Changes;
use duebridge_formats::Identity;
use jiff::Timestamp;

use super::entry::Load;
use crate::error::Result;
use crate::history::History;
use crate::records::{Keyspace, Records};

/// 0.1.0 stored an IDoc's number without its content. This record holds a time after the last of those came.
const NUMBERS_UNTIL: &str = "numbers-until";

/// The IDocs of one load, against those that the pool has.
pub(super) struct Duplicates<'a> {
    history: &'a History,
    /// Of the IDocs that this load queues. One that is set aside may come again once its cause is mended.
    queued: BTreeSet<String>,
    /// Read when the first IDoc needs it.
    numbers_until: Option<Timestamp>,
}

fn key(identity: &Identity) -> String {
    format!("{}/{:016x}", identity.number, identity.content)
}

impl<'a> Duplicates<'a> {
    pub(super) fn new(history: &'a History) -> Self {
        Self { history, queued: BTreeSet::new(), numbers_until: None }
    }

    fn records(&self) -> &'a Records {
        &self.history.records
    }

    /// `made` is when SAP made the IDoc. A number alone is taken for the same IDoc unless this one is too
    /// young to have been loaded by 0.1.0.
    pub(super) fn contains(&mut self, identity: &Identity, made: Option<Timestamp>) -> Result<bool> {
        let key = key(identity);
        let until = self.numbers_until()?;
        let mut keys = vec![key.as_str()];
        keys.extend(made.is_none_or(|made| made <= until).then_some(identity.number.as_str()));
        Ok(self.queued.contains(&key) || self.any_is_stored(&keys)?)
    }

    fn numbers_until(&mut self) -> Result<Timestamp> {
        if let Some(until) = self.numbers_until {
            return Ok(until);
        }
        let until = match self.records().get(Keyspace::Counters, NUMBERS_UNTIL)? {
            Some(stored) => stored,
            None => {
                let newest = self.history.entries::<Load>(None).next().transpose()?;
                newest.map_or_else(|| self.history.clock.now(), |load| load.arrived_at)
            }
        };
        Ok(*self.numbers_until.insert(until))
    }

    fn any_is_stored(&self, keys: &[&str]) -> Result<bool> {
        let mut found = false;
        self.records().store.get_many(&self.records().keyspace(Keyspace::Seen), keys, &mut |_, _| found = true)?;
        Ok(found)
    }

    pub(super) fn add(&mut self, identity: &Identity) {
        self.queued.insert(key(identity));
    }

    pub(super) fn has_queued(&self) -> bool {
        !self.queued.is_empty()
    }

    /// Whether another request has loaded one of the queued IDocs meanwhile.
    pub(super) fn is_overtaken(&self) -> Result<bool> {
        self.any_is_stored(&self.queued.iter().map(String::as_str).collect::<Vec<_>>())
    }

    pub(super) fn record(&self, changes: &mut Changes) -> Result<()> {
        let seen = changes.then(&self.records().keyspace(Keyspace::Seen));
        self.queued.iter().for_each(|key| seen.put(key, &[]));
        let Some(until) = self.numbers_until.filter(|_| self.has_queued()) else { return Ok(()) };
        self.records().put(Keyspace::Counters, NUMBERS_UNTIL, &until, changes)
    }
}
