//! Forgets old history, with all that belongs to it.

use duebridge_engine::store::WriteBatch;
use jiff::Timestamp;

use crate::calendar::Calendar;
use crate::compose::Composition;
use crate::error::Result;
use crate::history::{self, Entry, History};
use crate::kept::KeptLoads;
use crate::load::{Load, forget_key};
use crate::publication::Publication;
use crate::queue::{Queue, discard_abandoned};
use crate::records::{Keyspace, PAGE};
use crate::set_aside;

pub(crate) struct CleanUp {
    pub history: History,
    pub queue: Queue,
    pub kept: KeptLoads,
    pub calendar: Calendar,
    pub retention_days: u32,
}

impl CleanUp {
    /// Needs no lease: it deletes only what nobody writes any more.
    pub(crate) fn run(&self) -> Result<()> {
        let records = &self.history.records;
        let before = self.calendar.days_ago(self.retention_days);
        discard_abandoned(records, self.calendar.clock.now())?;
        self.forget::<Composition>(before, |_, _| Ok(true))?;
        self.forget::<Publication>(before, |publication, changes| {
            let unreported = changes.then(&records.keyspace(Keyspace::Unreported));
            publication.targets.keys().for_each(|target| unreported.delete(&publication.run_key(target)));
            Ok(true)
        })?;
        self.forget::<Load>(before, |load, changes| {
            if self.queue.contains(load.load_id)? {
                return Ok(false);
            }
            if load.set_aside > 0 {
                set_aside::forget(records, load.load_id)?;
            }
            self.kept.forget(load.load_id, changes)?;
            forget_key(records, load, changes);
            Ok(true)
        })
    }

    /// `release` lets go of what belongs to an entry, or says that the entry must stay.
    fn forget<T: Entry>(
        &self,
        before: Timestamp,
        release: impl Fn(&T, &mut WriteBatch) -> Result<bool>,
    ) -> Result<()> {
        let mut entries = self.history.entries_before::<T>(before)?.peekable();
        while entries.peek().is_some() {
            let mut changes = WriteBatch::default();
            let mut keys = Vec::new();
            for entry in entries.by_ref().take(PAGE) {
                let entry = entry?;
                keys.extend(release(&entry, &mut changes)?.then(|| history::key(entry.number().id)));
            }
            let gone = changes.then(&self.history.records.keyspace(T::KEYSPACE));
            keys.iter().for_each(|key| gone.delete(key));
            self.history.records.store.write(None, &changes)?;
        }
        Ok(())
    }
}
