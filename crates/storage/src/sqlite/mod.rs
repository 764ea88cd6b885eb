//! The store on one machine.
//!
//! A SQL row for each record would cost several times the rest of a run, so neighbouring records share a row.

mod blocks;
mod fault;
mod file;
mod leases;

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use duebridge_engine::store::{Lease, Record, Store, StoreError, WriteBatch};
use rusqlite::Connection;

use crate::{key_range, lock};
use fault::Fault;
use leases::Leases;

const FILE: &str = "state.sqlite";

/// A [`Store`] in a folder. Leases last until they are released, or the store is dropped, or its process ends.
pub struct SqliteStore {
    file: PathBuf,
    /// For reads while the writer's connection is in use.
    readers: Mutex<Vec<Connection>>,
    /// `None` when opened to read.
    writer: Option<Mutex<Connection>>,
    leases: Mutex<Leases>,
}

impl SqliteStore {
    /// Creates the folder and the database if they are missing.
    pub fn open(folder: &Path) -> Result<Self, StoreError> {
        let file = folder.join(FILE);
        let writer = file::open_or_create(folder, &file).map_err(|fault| fault.explain(&file))?;
        Ok(Self::new(folder, Some(writer)))
    }

    /// Creates nothing, and refuses every write. A folder without state reads as empty.
    pub fn open_read_only(folder: &Path) -> Result<Self, StoreError> {
        let store = Self::new(folder, None);
        store.read(|_| Ok(()))?;
        Ok(store)
    }

    /// Writes the file anew, so that no deleted value stays in an unused part of it or in its log.
    pub fn scrub(&self) -> Result<(), StoreError> {
        let scrubbed = lock(self.writer()?).execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE);");
        scrubbed.map_err(|error| Fault::Sqlite(error).explain(&self.file))
    }

    fn new(folder: &Path, writer: Option<Connection>) -> Self {
        Self {
            file: folder.join(FILE),
            readers: Mutex::default(),
            writer: writer.map(Mutex::new),
            leases: Mutex::new(Leases::new(folder.join("locks"))),
        }
    }

    fn writer(&self) -> Result<&Mutex<Connection>, StoreError> {
        self.writer.as_ref().ok_or_else(crate::read_only)
    }

    fn read<T>(&self, work: impl FnOnce(&Connection) -> Result<T, Fault>) -> Result<T, StoreError> {
        // The writer's cache is warm, while every write empties the readers'.
        if let Some(Ok(writer)) = self.writer.as_ref().map(Mutex::try_lock) {
            return self.transaction(&writer, "BEGIN", work);
        }
        let idle = lock(&self.readers).pop();
        let reader = idle.map_or_else(|| file::open_to_read(&self.file), Ok);
        let reader = reader.map_err(|fault| fault.explain(&self.file))?;
        let outcome = self.transaction(&reader, "BEGIN", work);
        // One in memory stands in for state that is not there yet, and may be by the next read.
        if reader.path() != Some("") {
            lock(&self.readers).push(reader);
        }
        outcome
    }

    fn change<T>(
        &self,
        lease: Option<&Lease>,
        work: impl FnOnce(&Connection) -> Result<T, Fault>,
    ) -> Result<T, StoreError> {
        let writer = lock(self.writer()?);
        lease.map_or(Ok(()), |lease| lock(&self.leases).check(lease))?;
        self.transaction(&writer, "BEGIN IMMEDIATE", work)
    }

    fn transaction<T>(
        &self,
        connection: &Connection,
        begin: &str,
        work: impl FnOnce(&Connection) -> Result<T, Fault>,
    ) -> Result<T, StoreError> {
        struct RollBack<'a>(&'a Connection);
        impl Drop for RollBack<'_> {
            fn drop(&mut self) {
                if !self.0.is_autocommit() {
                    let _ = self.0.execute_batch("ROLLBACK");
                }
            }
        }
        // rusqlite's own transactions parse these statements anew, which would double a single read's cost.
        let attempt = || {
            let _unless_committed = RollBack(connection);
            connection.prepare_cached(begin)?.execute([])?;
            let value = work(connection)?;
            connection.prepare_cached("COMMIT")?.execute([])?;
            Ok(value)
        };
        attempt().map_err(|fault: Fault| fault.explain(&self.file))
    }
}

impl Store for SqliteStore {
    fn get_many(
        &self,
        space: &str,
        keys: &[&str],
        found: &mut dyn FnMut(usize, &[u8]),
    ) -> Result<(), StoreError> {
        if keys.is_empty() {
            return Ok(());
        }
        self.read(|connection| blocks::get_many(connection, space, keys, found))
    }

    fn scan(
        &self,
        space: &str,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Record>, StoreError> {
        let ((from, until), mut records) = (key_range(prefix, after), Vec::new());
        let keep =
            |key: &[u8], value: &[u8]| blocks::text(key).map(|key| records.push((key, value.to_vec())));
        self.read(|connection| blocks::scan(connection, space, (&from, &until), limit, keep))?;
        Ok(records)
    }

    fn visit(
        &self,
        space: &str,
        after: Option<&str>,
        limit: usize,
        visit: &mut dyn FnMut(&[u8], &[u8]),
    ) -> Result<Option<String>, StoreError> {
        let (from, until) = key_range("", after);
        let show = |key: &[u8], value: &[u8]| {
            visit(key, value);
            Ok(())
        };
        self.read(|connection| blocks::scan(connection, space, (&from, &until), limit, show))
    }

    fn write(&self, lease: Option<&Lease>, changes: &WriteBatch) -> Result<(), StoreError> {
        self.change(lease, |connection| {
            changes.groups().try_for_each(|group| blocks::apply(connection, group.space(), &group.sorted()))
        })
    }

    fn swap(
        &self,
        space: &str,
        key: &str,
        expected: Option<&[u8]>,
        new: Option<&[u8]>,
    ) -> Result<bool, StoreError> {
        self.change(None, |connection| {
            let mut matches = expected.is_none();
            blocks::get_many(connection, space, &[key], &mut |_, value| matches = expected == Some(value))?;
            if matches {
                blocks::apply(connection, space, &[(key, new)])?;
            }
            Ok(matches)
        })
    }

    fn is_atomic(&self) -> bool {
        true
    }

    fn acquire(&self, lease: &Lease, _ttl: Duration) -> Result<bool, StoreError> {
        self.writer()?;
        lock(&self.leases).acquire(lease)
    }

    fn take_over(&self, lease: &Lease, _ttl: Duration) -> Result<bool, StoreError> {
        let _no_write_under_way = lock(self.writer()?);
        Ok(lock(&self.leases).take_over(lease))
    }

    fn renew(&self, lease: &Lease, _ttl: Duration) -> Result<(), StoreError> {
        lock(&self.leases).check(lease)
    }

    fn release(&self, lease: &Lease) -> Result<(), StoreError> {
        // A write that has passed the check must land before another holder can start.
        let _no_write_under_way = self.writer.as_ref().map(lock);
        lock(&self.leases).release(lease);
        Ok(())
    }
}
