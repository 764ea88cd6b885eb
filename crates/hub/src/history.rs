//! Loads, compositions and publications, numbered in the order in which they happened.

use duebridge_engine::store::Changes;
use jiff::{SignedDuration, Timestamp};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::pool::{Pool, Space};

/// An entry of one of the three histories.
pub(crate) trait Entry: Serialize + DeserializeOwned {
    const SPACE: Space;

    /// As [`Pool::next_ticket`] gave it.
    fn ticket(&self) -> Ticket;
}

/// An entry's number and time. Both rise from one ticket to the next, whichever hub takes it and whatever its clock says.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Ticket {
    pub id: u64,
    pub time: Timestamp,
}

impl Ticket {
    fn next(self, now: Timestamp) -> Self {
        // Versions count in microseconds.
        let now = Timestamp::from_microsecond(now.as_microsecond()).unwrap_or(now);
        let later = self.time.checked_add(SignedDuration::from_micros(1)).unwrap_or(self.time);
        Self { id: self.id + 1, time: now.max(later) }
    }
}

/// Sorts the newest first.
pub(crate) fn key(id: u64) -> String {
    format!("{:016x}", u64::MAX - id)
}

impl Pool {
    pub(crate) fn next_ticket<T: Entry>(&self) -> Result<Ticket> {
        let (space, name) = (self.space(Space::Counters), T::SPACE.name());
        loop {
            let stored = self.store().get(&space, name)?;
            let last: Ticket = stored.as_deref().map(serde_json::from_slice).transpose()?.unwrap_or_default();
            let next = last.next(Timestamp::now());
            if self.store().swap(&space, name, stored.as_deref(), Some(&serde_json::to_vec(&next)?))? {
                return Ok(next);
            }
        }
    }

    pub(crate) fn record<T: Entry>(&self, entry: &T, changes: &mut Changes) -> Result<()> {
        changes.then(&self.space(T::SPACE)).put(&key(entry.ticket().id), &serde_json::to_vec(entry)?);
        Ok(())
    }

    pub(crate) fn entry<T: Entry>(&self, id: u64) -> Result<Option<T>> {
        self.get(T::SPACE, &key(id))
    }

    /// Newest first.
    pub(crate) fn entries<T: Entry>(&self, below: Option<u64>) -> impl Iterator<Item = Result<T>> {
        self.scan(T::SPACE, "", below.map(key).as_deref()).map(|record| record.map(|(_, entry)| entry))
    }

    /// The entries from before `time`, found without reading those after it.
    pub(crate) fn entries_before<T: Entry>(
        &self,
        time: Timestamp,
    ) -> Result<impl Iterator<Item = Result<T>>> {
        let last: Ticket = self.get(Space::Counters, T::SPACE.name())?.unwrap_or_default();
        // All up to `old` are old enough, and none from `young` on.
        let (mut old, mut young) = (0, last.id + 1);
        while old + 1 < young {
            let middle = old.midpoint(young);
            let found = self.store().scan(&self.space(T::SPACE), "", Some(&key(middle + 1)), 1)?;
            match found.first().map(|(_, bytes)| serde_json::from_slice::<T>(bytes)).transpose()? {
                Some(entry) if entry.ticket().time >= time => young = middle,
                _ => old = middle,
            }
        }
        Ok(self.entries(Some(young)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clock_that_steps_back_does_not_take_tickets_with_it() {
        let first = Ticket::default().next("2026-03-31T12:00:00Z".parse().unwrap());
        let second = first.next("2026-03-31T11:00:00Z".parse().unwrap());
        assert_eq!((second.id, second.time.as_microsecond()), (2, first.time.as_microsecond() + 1));
    }
}
