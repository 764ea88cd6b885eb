//! The store on a medium.

use std::time::Duration;

use duebridge_engine::store::{Lease, Record, Store, StoreError, WriteBatch};

use super::medium::Medium;
use super::migration::{Migration, Unpacked};
use super::records::Records;

/// A [`Store`] that packs its records into the blocks of a [`Medium`].
pub struct PackedStore<M> {
    records: Records<M>,
    migration: Option<Migration>,
}

impl<M: Medium> PackedStore<M> {
    /// `old` is what format 1 may have left in the same place.
    pub fn new(medium: M, old: Option<Box<dyn Unpacked>>) -> Self {
        Self { records: Records::new(medium), migration: old.map(Migration::new) }
    }

    pub fn medium(&self) -> &M {
        &self.records.medium
    }

    fn read_old<T>(
        &self,
        read: impl FnOnce(&dyn Unpacked) -> Result<T, StoreError>,
    ) -> Result<Option<T>, StoreError> {
        self.migration.as_ref().map_or(Ok(None), |migration| migration.read(&self.records, read))
    }

    fn writable(&self) -> Result<&Records<M>, StoreError> {
        match &self.migration {
            Some(migration) if !migration.is_copied(&self.records)? => Err(StoreError::Unavailable(
                "the state is still in the format of Duebridge 0.1.0, so nothing was changed. A run converts it".into(),
            )),
            _ => Ok(&self.records),
        }
    }
}

impl<M: Medium> Store for PackedStore<M> {
    fn get_many(
        &self,
        space: &str,
        keys: &[&str],
        found: &mut dyn FnMut(usize, &[u8]),
    ) -> Result<(), StoreError> {
        let old = self.read_old(|old| {
            let mut values = Vec::new();
            old.get_many(space, keys, &mut |index, value| values.push((index, value.to_vec())))
                .map(|()| values)
        })?;
        let Some(values) = old else { return self.records.get_many(space, keys, found) };
        values.iter().for_each(|(index, value)| found(*index, value));
        Ok(())
    }

    fn scan(
        &self,
        space: &str,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Record>, StoreError> {
        let old = self.read_old(|old| old.scan(space, prefix, after, limit))?;
        old.map_or_else(|| self.records.scan(space, prefix, after, limit), Ok)
    }

    fn write(&self, lease: Option<&Lease>, changes: &WriteBatch) -> Result<(), StoreError> {
        self.writable()?.write(lease, changes)
    }

    fn swap(
        &self,
        space: &str,
        key: &str,
        expected: Option<&[u8]>,
        new: Option<&[u8]>,
    ) -> Result<bool, StoreError> {
        self.writable()?.swap(space, key, expected, new)
    }

    fn is_atomic(&self) -> bool {
        self.medium().layout().is_atomic
    }

    fn acquire(&self, lease: &Lease, ttl: Duration) -> Result<bool, StoreError> {
        self.medium().acquire(lease, ttl)
    }

    fn take_over(&self, lease: &Lease, ttl: Duration) -> Result<bool, StoreError> {
        self.medium().take_over(lease, ttl)
    }

    fn renew(&self, lease: &Lease, ttl: Duration) -> Result<(), StoreError> {
        self.medium().renew(lease, ttl)
    }

    fn release(&self, lease: &Lease) -> Result<(), StoreError> {
        self.medium().release(lease)
    }

    fn migrate(&self, lease: &Lease) -> Result<bool, StoreError> {
        self.migration.as_ref().map_or(Ok(true), |migration| migration.step(&self.records, lease))
    }
}
