//! Loads, compositions and publications, numbered in the order in which they happened.

use std::sync::Arc;

use duebridge_clock::Clock;
use duebridge_engine::store::WriteBatch;
use jiff::{SignedDuration, Timestamp};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::records::{Keyspace, Records};

/// An entry of one of the three histories.
pub(crate) trait Entry: Serialize + DeserializeOwned {
    const KEYSPACE: Keyspace;

    /// As [`History::next_number`] gave it.
    fn number(&self) -> SequenceNumber;
}

/// An entry's id and time. Both rise from one entry to the next, whichever hub takes it and whatever its clock says.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct SequenceNumber {
    pub id: u64,
    pub time: Timestamp,
}

impl SequenceNumber {
    /// The latest time that a version can have in earnest, in microseconds. Nothing would ever replace a value from the
    /// year 2062. A day ahead is more than any wrong time zone gives.
    pub(crate) fn latest_version(self) -> i64 {
        self.time.as_microsecond() + 24 * 3600 * 1_000_000
    }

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

/// The three histories of one pool.
#[derive(Clone)]
pub(crate) struct History {
    pub records: Records,
    pub clock: Arc<dyn Clock>,
}

impl History {
    pub(crate) fn next_number<T: Entry>(&self) -> Result<SequenceNumber> {
        let space = self.records.keyspace(Keyspace::Counters);
        let name = T::KEYSPACE.name();
        loop {
            let stored = self.records.store.get(&space, name)?;
            let last: SequenceNumber =
                stored.as_deref().map(serde_json::from_slice).transpose()?.unwrap_or_default();
            let next = last.next(self.clock.now());
            if self.records.store.swap(&space, name, stored.as_deref(), Some(&serde_json::to_vec(&next)?))? {
                return Ok(next);
            }
        }
    }

    /// The last that was given out.
    pub(crate) fn last_number<T: Entry>(&self) -> Result<SequenceNumber> {
        Ok(self.records.get(Keyspace::Counters, T::KEYSPACE.name())?.unwrap_or_default())
    }

    /// Oldest first.
    pub(crate) fn ids<T: Entry>(&self) -> Result<Vec<u64>> {
        let mut ids =
            self.entries::<T>(None).map(|entry| Ok(entry?.number().id)).collect::<Result<Vec<_>>>()?;
        ids.reverse();
        Ok(ids)
    }

    pub(crate) fn record<T: Entry>(&self, entry: &T, changes: &mut WriteBatch) -> Result<()> {
        self.records.put(T::KEYSPACE, &key(entry.number().id), entry, changes)
    }

    pub(crate) fn entry<T: Entry>(&self, id: u64) -> Result<Option<T>> {
        self.records.get(T::KEYSPACE, &key(id))
    }

    /// Newest first.
    pub(crate) fn entries<T: Entry>(&self, below: Option<u64>) -> impl Iterator<Item = Result<T>> {
        self.records
            .scan(T::KEYSPACE, "", below.map(key).as_deref())
            .map(|record| record.map(|(_, entry)| entry))
    }

    /// The entries from before `time`, found without reading those after it.
    pub(crate) fn entries_before<T: Entry>(
        &self,
        time: Timestamp,
    ) -> Result<impl Iterator<Item = Result<T>>> {
        let last = self.last_number::<T>()?;
        // All up to `old` are old enough, and none from `young` on.
        let (mut old, mut young) = (0, last.id + 1);
        while old + 1 < young {
            let middle = old.midpoint(young);
            let found = self.records.store.scan(
                &self.records.keyspace(T::KEYSPACE),
                "",
                Some(&key(middle + 1)),
                1,
            )?;
            match found.first().map(|(_, bytes)| serde_json::from_slice::<T>(bytes)).transpose()? {
                Some(entry) if entry.number().time >= time => young = middle,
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
    fn a_clock_that_steps_back_does_not_take_numbers_with_it() {
        let first = SequenceNumber::default().next("2026-03-31T12:00:00Z".parse().unwrap());
        let second = first.next("2026-03-31T11:00:00Z".parse().unwrap());
        assert_eq!((second.id, second.time.as_microsecond()), (2, first.time.as_microsecond() + 1));
    }
}
