//! Deletes that come through the API, and the purge of old ones.

use duebridge_engine::store::{Changes, Chunks};
use duebridge_model::{Item, ItemTypeId, Update, Version};
use jiff::Timestamp;

use crate::compose::Composition;
use crate::error::Result;
use crate::load::{Load, Source};
use crate::pool::{PAGE, Pool};
use crate::signal::News;

impl Pool {
    /// Deletes an item at once, above all that is stored or queued for it. `None` if nothing is.
    pub(crate) fn delete(&self, item_type: ItemTypeId, key: &str) -> Result<Option<Load>> {
        let held = self.hold_items()?;
        let ticket = self.next_ticket::<Load>()?;
        let Some(newest) = self.newest_version(item_type, key)? else { return Ok(None) };
        let time = ticket.time.as_microsecond().max(newest.time + 1);
        let change = Item::tombstone(Version { time, load: ticket.id, ..Version::default() });
        let update = Update { item_type, key: key.into(), change };
        let mut changes = self.merge(vec![update], self.next_ticket::<Composition>()?)?;
        let load = Load { count: 1, ..Load::new(ticket, Source::Delete) };
        self.record(&load, &mut changes)?;
        self.store().write(Some(&held.lease), &changes)?;
        self.shared.signal.announce(News::Composed);
        Ok(Some(load))
    }

    fn newest_version(&self, item_type: ItemTypeId, key: &str) -> Result<Option<Version>> {
        let mut newest = self.canonical.items(item_type, &[key])?.iter().find_map(Item::newest).cloned();
        for waiting in self.queue() {
            for portion in waiting?.portions() {
                let (chunks, mut updates) = (self.read_chunks(&[portion])?, Vec::new());
                chunks.iter().try_for_each(|chunk| chunk.updates(self.model(), &mut updates))?;
                for update in
                    updates.iter().filter(|update| (update.item_type, update.key) == (item_type, key))
                {
                    newest = newest.max(update.decode()?.change.newest().cloned());
                }
            }
        }
        Ok(newest)
    }

    /// Forgets the tombstones of items and elements from before a time, and says how many items had any.
    pub(crate) fn purge(&self, before: Timestamp) -> Result<u64> {
        let (held, mut purged) = (self.hold_items()?, 0);
        for item_type in self.model().items.ids() {
            for items in Chunks::new(PAGE, |after, limit| self.canonical.scan(item_type, after, limit)) {
                let mut changes = Changes::default();
                let group = changes.then(&self.canonical.space(item_type));
                for (key, mut item) in items? {
                    match (item.purge(before.as_microsecond()), item.newest()) {
                        (false, _) => {}
                        (true, None) => group.delete(&key),
                        (true, Some(_)) => group.put_with(&key, |out| item.encode(out)),
                    }
                }
                purged += group.len() as u64;
                if !changes.is_empty() {
                    self.store().write(Some(&held.lease), &changes)?;
                }
            }
        }
        Ok(purged)
    }
}
