//! Which IDocs a pool has loaded before.
//!
//! Each is remembered by its number and a hash of its content, with the load that brought it.

use std::collections::BTreeSet;

use duebridge_engine::store::WriteBatch;
use duebridge_formats::Identity;
use jiff::Timestamp;

use super::entry::Load;
use crate::error::Result;
use crate::history::History;
use crate::records::{Keyspace, Records};

/// 0.1.0 stored an IDoc's number without its content. This record holds the time of its last load.
const NUMBERS_UNTIL: &str = "numbers-until";

#[derive(Clone)]
pub(crate) struct SeenIdocs {
    records: Records,
    numbers_until: Timestamp,
}

/// The IDocs of one load, against those that the pool has.
pub(crate) struct Duplicates<'a> {
    seen: &'a SeenIdocs,
    load: u64,
    /// Of the IDocs that give updates. One that is set aside may come again once its cause is mended.
    pub taken: BTreeSet<String>,
    /// What earlier loads of the same replay have taken.
    pub taken_before: BTreeSet<String>,
}

fn key(identity: &Identity) -> String {
    format!("{}/{:016x}", identity.number, identity.content)
}

impl SeenIdocs {
    pub(crate) fn open(history: &History) -> Result<Self> {
        let records = history.records.clone();
        let last = history.last_number::<Load>()?.time;
        let space = records.keyspace(Keyspace::Counters);
        records.store.swap(&space, NUMBERS_UNTIL, None, Some(&serde_json::to_vec(&last)?))?;
        let numbers_until = records.get(Keyspace::Counters, NUMBERS_UNTIL)?.unwrap_or(last);
        Ok(Self { records, numbers_until })
    }

    pub(crate) fn of_load(&self, load: u64) -> Duplicates<'_> {
        Duplicates { seen: self, load, taken: BTreeSet::new(), taken_before: BTreeSet::new() }
    }

    pub(crate) fn record(&self, load: u64, keys: &BTreeSet<String>, changes: &mut WriteBatch) {
        let seen = changes.then(&self.records.keyspace(Keyspace::Seen));
        keys.iter().for_each(|key| seen.put(key, &load.to_be_bytes()));
    }

    /// Calls `found` with the index of each key that is stored, and with what is stored.
    fn find(&self, keys: &[&str], mut found: impl FnMut(usize, &[u8])) -> Result<()> {
        Ok(self.records.store.get_many(&self.records.keyspace(Keyspace::Seen), keys, &mut found)?)
    }
}

impl Duplicates<'_> {
    /// `made` is when SAP made the IDoc. A number alone is taken for the same IDoc unless this one is too
    /// young to have been loaded by 0.1.0.
    pub(super) fn contains(&self, identity: &Identity, made: Option<Timestamp>) -> Result<bool> {
        let key = key(identity);
        let mut keys = vec![key.as_str()];
        keys.extend(
            made.is_none_or(|made| made <= self.seen.numbers_until).then_some(identity.number.as_str()),
        );
        let mut is_known = self.taken.contains(&key) || self.taken_before.contains(&key);
        self.seen.find(&keys, |_, load| is_known |= load != self.load.to_be_bytes())?;
        Ok(is_known)
    }

    pub(super) fn add(&mut self, identity: &Identity) {
        self.taken.insert(key(identity));
    }

    /// Those of the taken IDocs that the store does not have.
    pub(crate) fn unrecorded(&self) -> Result<BTreeSet<String>> {
        let keys: Vec<&str> = self.taken.iter().map(String::as_str).collect();
        let mut unrecorded = self.taken.clone();
        self.seen.find(&keys, |index, _| drop(unrecorded.take(keys[index])))?;
        Ok(unrecorded)
    }
}
