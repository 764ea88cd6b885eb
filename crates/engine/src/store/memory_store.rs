use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;

use crate::store::{Lease, Record, Store, StoreError, WriteBatch};
use duebridge_clock::{Clock, SystemClock};

type Space = BTreeMap<String, Vec<u8>>;

/// A [`Store`] that lasts as long as the process.
pub struct MemoryStore {
    state: Mutex<State>,
    clock: Arc<dyn Clock>,
    atomic: bool,
}

#[derive(Default)]
struct State {
    spaces: BTreeMap<String, Space>,
    leases: BTreeMap<String, Holding>,
}

struct Holding {
    holder: String,
    until: Timestamp,
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::with_clock(Arc::new(SystemClock))
    }
}

impl MemoryStore {
    /// An atomic store on the system's clock.
    pub fn new() -> Self {
        Self::default()
    }

    /// An atomic store whose leases expire by `clock`.
    pub fn with_clock(clock: Arc<dyn Clock>) -> Self {
        Self { state: Mutex::default(), clock, atomic: true }
    }

    /// Makes a write land record by record, as on a store without transactions.
    #[must_use]
    pub fn non_atomic(self) -> Self {
        Self { atomic: false, ..self }
    }

    /// The names of the spaces that hold a record.
    pub fn spaces(&self) -> Vec<String> {
        self.state()
            .spaces
            .iter()
            .filter(|(_, space)| !space.is_empty())
            .map(|(name, _)| name.clone())
            .collect()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn fenced(&self, lease: Option<&Lease>) -> Result<MutexGuard<'_, State>, StoreError> {
        let state = self.state();
        match lease {
            Some(lease) if !state.is_held_by(lease) => Err(StoreError::LeaseLost(lease.name.clone())),
            _ => Ok(state),
        }
    }

    fn hold(&self, state: &mut State, lease: &Lease, ttl: Duration) {
        let until = self.clock.now().checked_add(ttl).unwrap_or(Timestamp::MAX);
        state.leases.insert(lease.name.clone(), Holding { holder: lease.holder.clone(), until });
    }
}

impl State {
    fn is_held_by(&self, lease: &Lease) -> bool {
        self.leases.get(&lease.name).is_some_and(|holding| holding.holder == lease.holder)
    }

    fn set(&mut self, space: &str, key: &str, value: Option<&[u8]>) {
        let space = self.spaces.entry(space.to_owned()).or_default();
        match value {
            Some(value) => space.insert(key.to_owned(), value.to_vec()),
            None => space.remove(key),
        };
    }
}

/// The entries whose keys start with `prefix` and are greater than `after`.
pub(crate) fn range<'a>(
    space: &'a Space,
    prefix: &'a str,
    after: Option<&str>,
) -> impl Iterator<Item = (&'a String, &'a Vec<u8>)> {
    let start = after.filter(|after| *after >= prefix).map_or(Bound::Included(prefix), Bound::Excluded);
    space.range::<str, _>((start, Bound::Unbounded)).take_while(move |(key, _)| key.starts_with(prefix))
}

impl Store for MemoryStore {
    fn get_many(
        &self,
        space: &str,
        keys: &[&str],
        found: &mut dyn FnMut(usize, &[u8]),
    ) -> Result<(), StoreError> {
        if let Some(space) = self.state().spaces.get(space) {
            for (index, key) in keys.iter().enumerate() {
                if let Some(value) = space.get(*key) {
                    found(index, value);
                }
            }
        }
        Ok(())
    }

    fn scan(
        &self,
        space: &str,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Record>, StoreError> {
        let state = self.state();
        let records = state.spaces.get(space).into_iter().flat_map(|space| range(space, prefix, after));
        Ok(records.take(limit).map(|(key, value)| (key.clone(), value.clone())).collect())
    }

    fn write(&self, lease: Option<&Lease>, changes: &WriteBatch) -> Result<(), StoreError> {
        let mut state = self.fenced(lease)?;
        for group in changes.groups() {
            for (key, value) in group.sorted() {
                if !self.atomic {
                    drop(state);
                    state = self.fenced(lease)?;
                }
                state.set(group.space(), key, value);
            }
        }
        Ok(())
    }

    fn swap(
        &self,
        space: &str,
        key: &str,
        expected: Option<&[u8]>,
        new: Option<&[u8]>,
    ) -> Result<bool, StoreError> {
        let mut state = self.state();
        let matches = state.spaces.get(space).and_then(|space| space.get(key)).map(Vec::as_slice) == expected;
        if matches {
            state.set(space, key, new);
        }
        Ok(matches)
    }

    fn is_atomic(&self) -> bool {
        self.atomic
    }

    fn acquire(&self, lease: &Lease, ttl: Duration) -> Result<bool, StoreError> {
        let mut state = self.state();
        let is_free = state.leases.get(&lease.name).is_none_or(|holding| holding.until <= self.clock.now());
        let granted = is_free || state.is_held_by(lease);
        if granted {
            self.hold(&mut state, lease, ttl);
        }
        Ok(granted)
    }

    fn take_over(&self, lease: &Lease, ttl: Duration) -> Result<bool, StoreError> {
        let mut state = self.state();
        let granted =
            state.leases.get(&lease.name).is_some_and(|holding| lease.has_same_owner(&holding.holder));
        if granted {
            self.hold(&mut state, lease, ttl);
        }
        Ok(granted)
    }

    fn renew(&self, lease: &Lease, ttl: Duration) -> Result<(), StoreError> {
        self.hold(&mut *self.fenced(Some(lease))?, lease, ttl);
        Ok(())
    }

    fn release(&self, lease: &Lease) -> Result<(), StoreError> {
        let mut state = self.state();
        if state.is_held_by(lease) {
            state.leases.remove(&lease.name);
        }
        Ok(())
    }
}
