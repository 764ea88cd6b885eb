//! A pool's canonical items, which the engine keeps.

use duebridge_engine::store::WriteBatch;
use duebridge_engine::{Checkpoint, Effect, Error as EngineError, Pipeline};
use duebridge_model::{Item, ItemTypeId, KEY_SEPARATOR, MAX_KEY_BYTES, Model, Update, unpad};

use crate::calendar::Calendar;
use crate::error::Result;
use crate::leases::{Held, NamedLease};
use crate::records::{Keyspace, PAGE, Records, one_by_one};
use crate::size::STEP_BYTES;

/// How many items one call asks the store for.
const SCANNED: usize = 64;
/// This counter is there once no version lies far in the future.
const THAWED: &str = "thawed";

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

    /// Gives the items in key order, deleted ones included. It holds few at a time, since each may be large.
    pub(crate) fn scan(
        &self,
        item_type: ItemTypeId,
        after: Option<&str>,
    ) -> impl Iterator<Item = Result<(String, Item)>> + use<'_> {
        let space = self.pool.space(item_type);
        let mut next = Some(after.map(str::to_owned));
        let page = move || {
            let after = next.take()?;
            let (mut records, mut bytes, mut is_cut) = (Vec::new(), 0, false);
            let last = self.pool.store().visit(&space, after.as_deref(), SCANNED, &mut |key, value| {
                is_cut |= bytes > STEP_BYTES;
                if !is_cut {
                    bytes += value.len();
                    records.push((String::from_utf8_lossy(key).into_owned(), value.to_vec()));
                }
            });
            if is_cut || matches!(last, Ok(Some(_))) {
                next = records.last().map(|(key, _)| Some(key.clone()));
            }
            Some(last.map(|_| records))
        };
        one_by_one(std::iter::from_fn(page))
            .map(|record| record.and_then(|(key, bytes)| Ok((key, Item::decode(&bytes)?))))
    }

    /// Applies `count` updates as the composition `sequence`, in one write with the hub's own `records`.
    pub(crate) fn apply(
        &self,
        held: &Held<'_>,
        sequence: u64,
        effect: Effect,
        count: usize,
        update: &(dyn Fn(usize) -> Result<Update, EngineError> + Sync),
        records: impl FnOnce() -> Result<WriteBatch>,
    ) -> Result<()> {
        let checkpoint = || Ok(Checkpoint { position: None, records: records()? });
        let settings = held.settings(&self.calendar);
        Pipeline::load_shared(&self.pool, settings, sequence, effect, count, update, checkpoint)
    }

    /// Puts each update in the place of its item. They are in the order of their types and keys.
    pub(crate) fn replace(&self, held: &Held<'_>, sequence: u64, updates: &[Update]) -> Result<()> {
        let update = |index: usize| Ok(updates[index].clone());
        self.apply(held, sequence, Effect::Replace, updates.len(), &update, || Ok(WriteBatch::default()))
    }

    /// Forgets the tombstones of items and elements from before a time, and says how many items had any.
    pub(crate) fn purge(&self, before: jiff::Timestamp) -> Result<u64> {
        self.revise(&self.lease.wait()?, |item| item.purge(before.as_microsecond()))
    }

    /// 0.1.0 took a time of change in any year, and nothing could replace what it had set. The first call for a pool
    /// moves such versions back, so that the next update counts.
    pub(crate) fn thaw(&self, held: &Held<'_>, records: &Records, latest: i64) -> Result<()> {
        if records.get::<bool>(Keyspace::Counters, THAWED)?.is_some() {
            return Ok(());
        }
        let items = self.revise(held, |item| item.backdate(latest))?;
        if items > 0 {
            let message =
                "items had a time of change far in the future, and take updates again; send their data anew";
            tracing::warn!(pool = records.pool, items, "{message}");
        }
        records.save(Keyspace::Counters, THAWED, &true)
    }

    /// Stores each item of which `change` says that it has changed it, and counts those. It must leave their values.
    fn revise(&self, held: &Held<'_>, change: impl Fn(&mut Item) -> bool) -> Result<u64> {
        let mut revised = 0;
        for item_type in self.model().items.ids() {
            let mut items = self.scan(item_type, None).peekable();
            while items.peek().is_some() {
                let mut changes = WriteBatch::default();
                let group = changes.then(&self.pool.space(item_type));
                let mut bytes = 0;
                while let Some(stored) = items.next_if(|_| bytes < STEP_BYTES && group.len() < PAGE) {
                    let (key, mut item) = stored?;
                    match (change(&mut item), item.newest()) {
                        (false, _) => {}
                        (true, None) => group.delete(&key),
                        (true, Some(_)) => group.put_with(&key, |out| {
                            item.encode(out);
                            bytes = out.len();
                        }),
                    }
                }
                revised += group.len() as u64;
                if !changes.is_empty() {
                    self.pool.store().write(Some(&held.lease), &changes)?;
                }
            }
        }
        Ok(revised)
    }
}
