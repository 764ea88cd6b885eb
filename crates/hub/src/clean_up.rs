//! Forgets old history, and tombstones when told to.

use duebridge_ports::Changes;
use jiff::{SignedDuration, Timestamp};

use crate::compose::Composition;
use crate::error::Result;
use crate::history::{self, Entry};
use crate::load::Load;
use crate::pool::{PAGE, Pool, Space, paged};
use crate::publish::Publication;

pub(crate) fn days_before(now: Timestamp, days: u32) -> Timestamp {
    now.checked_sub(SignedDuration::from_hours(24 * i64::from(days))).unwrap_or(Timestamp::MIN)
}

impl Pool {
    /// Needs no lease: it deletes only what nobody writes any more.
    pub(crate) fn clean_up(&self, now: Timestamp) -> Result<()> {
        let before = days_before(now, self.shared.config.retention_days);
        self.discard_abandoned(now)?;
        self.forget::<Composition>(before, |_, _| Ok(true))?;
        self.forget::<Publication>(before, |_, _| Ok(true))?;
        self.forget::<Load>(before, |load, changes| {
            if self.is_queued(load.load_id)? {
                return Ok(false);
            }
            if load.set_aside > 0 {
                self.forget_set_aside(load.load_id)?;
            }
            if let Some(key) = load.stored_key() {
                changes.then(&self.space(Space::Keys)).delete(&key);
            }
            Ok(true)
        })
    }

    /// `release` lets go of what belongs to an entry, or says that the entry must stay.
    fn forget<T: Entry>(
        &self,
        before: Timestamp,
        release: impl Fn(&T, &mut Changes) -> Result<bool>,
    ) -> Result<()> {
        let mut entries = self.entries_before::<T>(before)?.peekable();
        while entries.peek().is_some() {
            let (mut changes, mut keys) = (Changes::default(), Vec::new());
            for entry in entries.by_ref().take(PAGE) {
                let entry = entry?;
                keys.extend(release(&entry, &mut changes)?.then(|| history::key(entry.ticket().id)));
            }
            let gone = changes.then(&self.space(T::SPACE));
            keys.iter().for_each(|key| gone.delete(key));
            self.store().write(None, &changes)?;
        }
        Ok(())
    }

    /// Forgets the tombstones of items and elements from before a time, and says how many items had any.
    pub(crate) fn purge(&self, before: Timestamp) -> Result<u64> {
        let (held, mut purged) = (self.hold_items()?, 0);
        for item_type in 0..self.model().items.len() {
            let mut items = paged(None, |after| Ok(self.canonical.scan(item_type, after, PAGE)?)).peekable();
            while items.peek().is_some() {
                let mut changes = Changes::default();
                let group = changes.then(&self.canonical.space(item_type));
                for entry in items.by_ref().take(PAGE) {
                    let (key, mut item) = entry?;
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
