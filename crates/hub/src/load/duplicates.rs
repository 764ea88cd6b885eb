//! Which IDocs a pool has loaded before.
//!
//! Each is remembered by its number and a hash of its content, with the load that brought it. 0.1.0 stored numbers
//! alone, which prove nothing and are not looked at.

use std::collections::BTreeSet;

use duebridge_engine::store::WriteBatch;
use duebridge_formats::Identity;

use crate::error::Result;
use crate::records::{Keyspace, Records};

#[derive(Clone)]
pub(crate) struct SeenIdocs {
    pub records: Records,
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
    pub(crate) fn of_load(&self, load: u64) -> Duplicates<'_> {
        Duplicates { seen: self, load, taken: BTreeSet::new(), taken_before: BTreeSet::new() }
    }

    pub(crate) fn record(&self, load: u64, keys: &BTreeSet<String>, changes: &mut WriteBatch) {
        let seen = changes.then(&self.records.keyspace(Keyspace::Seen));
        keys.iter().for_each(|key| seen.put(key, &load.to_be_bytes()));
    }

    /// Lets an IDoc come again.
    pub(crate) fn forget(&self, identity: &Identity, changes: &mut WriteBatch) {
        changes.then(&self.records.keyspace(Keyspace::Seen)).delete(&key(identity));
    }

    /// Calls `found` with the index of each key that is stored, and with what is stored.
    fn find(&self, keys: &[&str], mut found: impl FnMut(usize, &[u8])) -> Result<()> {
        Ok(self.records.store.get_many(&self.records.keyspace(Keyspace::Seen), keys, &mut found)?)
    }
}

impl Duplicates<'_> {
    pub(super) fn contains(&self, identity: &Identity) -> Result<bool> {
        let key = key(identity);
        let mut is_known = self.taken.contains(&key) || self.taken_before.contains(&key);
        self.seen.find(&[&key], |_, load| is_known |= load != self.load.to_be_bytes())?;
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
