//! Forgets old history, with all that belongs to it.

use duebridge_engine::store::Changes;
use jiff::{SignedDuration, Timestamp};

use crate::compose::Composition;
use crate::error::Result;
use crate::history::{self, Entry};
use crate::load::Load;
use crate::pool::{PAGE, Pool, Space};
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
            if let Some(key) = load.stored_idempotency_key() {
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
}
