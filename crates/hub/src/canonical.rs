//! A pool's canonical items, which the engine keeps.

use duebridge_engine::store::{Chunks, WriteBatch};
use duebridge_engine::{Checkpoint, Error as EngineError, Pipeline};
use duebridge_model::{Item, ItemTypeId, KEY_SEPARATOR, MAX_KEY_BYTES, Model, Update, unpad};

use crate::calendar::Calendar;
use crate::error::Result;
use crate::leases::{Held, NamedLease};
use crate::records::{PAGE, one_by_one};

#[derive(Clone)]
pub(crate) struct CanonicalItems {
    pub pool: duebridge_engine::Pool,
    pub calendar: Calendar,
    /// Whatever writes items holds it.
    pub lease: NamedLease,
}

impl CanonicalItems {
    pub(crate) fn model(&self) -> &Model {
        self.pool.model()
    }

    /// The stored keys that a key in a path may stand for, the likeliest first: SAP pads numbers with zeros,
    /// which a model may have taken off.
    pub(crate) fn spellings(&self, item_type: ItemTypeId, key: &str) -> Vec<String> {
        let in_parts = self.model().items[item_type].key_length() > 1 && !key.contains(KEY_SEPARATOR);
        let key = if in_parts { key.replace('|', &KEY_SEPARATOR.to_string()) } else { key.to_owned() };
        let mut keys = vec![key.clone(), unpad(&key).to_owned()];
        keys.dedup();
        keys.retain(|key| key.len() <= MAX_KEY_BYTES);
        keys
    }

    /// Gives each key with its item, which is empty where nothing is known.
    pub(crate) fn read(&self, item_type: ItemTypeId, keys: Vec<String>) -> Result<Vec<(String, Item)>> {
        let items = self.pool.items(item_type, &keys.iter().map(String::as_str).collect::<Vec<_>>())?;
        Ok(keys.into_iter().zip(items).collect())
    }

    /// Gives the items in key order, deleted ones included.
    pub(crate) fn scan(
        &self,
        item_type: ItemTypeId,
        after: Option<&str>,
    ) -> impl Iterator<Item = Result<(String, Item)>> {
        let scan = move |after: Option<&str>, limit| self.pool.scan(item_type, after, limit);
        one_by_one(Chunks::new(PAGE, scan).after(after))
    }

    /// Merges `count` updates as the composition `sequence`, in one write with the hub's own `records`.
    pub(crate) fn merge(
        &self,
        held: &Held<'_>,
        sequence: u64,
        count: usize,
        update: &(dyn Fn(usize) -> Result<Update, EngineError> + Sync),
        records: impl FnOnce() -> Result<WriteBatch>,
    ) -> Result<()> {
        let checkpoint = || Ok(Checkpoint { position: None, records: records()? });
        Pipeline::load_shared(&self.pool, held.settings(&self.calendar), sequence, count, update, checkpoint)
    }

    /// Forgets the tombstones of items and elements from before a time, and says how many items had any.
    pub(crate) fn purge(&self, before: jiff::Timestamp) -> Result<u64> {
        let held = self.lease.wait()?;
        let mut purged = 0;
        for item_type in self.model().items.ids() {
            for items in Chunks::new(PAGE, |after, limit| self.pool.scan(item_type, after, limit)) {
                let mut changes = WriteBatch::default();
                let group = changes.then(&self.pool.space(item_type));
                for (key, mut item) in items? {
                    match (item.purge(before.as_microsecond()), item.newest()) {
                        (false, _) => {}
                        (true, None) => group.delete(&key),
                        (true, Some(_)) => group.put_with(&key, |out| item.encode(out)),
                    }
                }
                purged += group.len() as u64;
                if !changes.is_empty() {
                    self.pool.store().write(Some(&held.lease), &changes)?;
                }
            }
        }
        Ok(purged)
    }
}
