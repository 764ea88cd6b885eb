//! From `--data` and `--database` to a store and its archives.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use duebridge_engine::store::{Archive, Lease, MemoryStore, Record, Store, StoreError, WriteBatch};

use crate::postgres::PostgresStore;
use crate::{FileArchive, SqliteStore, StoreArchive, read_only};

/// Everything that a collector or a hub keeps.
#[derive(Clone)]
pub struct Storage {
    pub store: Arc<dyn Store>,
    /// For names under `raw/`. Always in the data folder.
    pub raw: Arc<dyn Archive>,
    /// For names under `outbox/`. Where the store is, so that whoever takes over can send what is waiting.
    pub outbox: Arc<dyn Archive>,
}

/// Opens the state in `data`, or in PostgreSQL if `database` is its URL, and creates what is missing.
/// `namespace` tells apart the users of one database; a folder has only one.
pub fn open(data: &Path, database: Option<&str>, namespace: &str) -> Result<Storage, StoreError> {
    let files = Arc::new(FileArchive::new(data));
    let Some(url) = database else {
        return Ok(Storage { store: Arc::new(SqliteStore::open(data)?), raw: files.clone(), outbox: files });
    };
    let store = Arc::new(PostgresStore::open(url, namespace)?);
    Ok(Storage { outbox: Arc::new(StoreArchive::new(store.clone())), store, raw: files })
}

/// Like [`open`], but creates nothing and refuses every change. Missing state reads as empty.
pub fn open_read_only(data: &Path, database: Option<&str>, namespace: &str) -> Result<Storage, StoreError> {
    let files = Arc::new(ReadOnly(FileArchive::new(data)));
    let Some(url) = database else {
        return Ok(Storage {
            store: Arc::new(SqliteStore::open_read_only(data)?),
            raw: files.clone(),
            outbox: files,
        });
    };
    let store: Arc<dyn Store> = match PostgresStore::open_existing(url, namespace)? {
        Some(store) => Arc::new(ReadOnly(store)),
        None => Arc::new(ReadOnly(MemoryStore::new())),
    };
    Ok(Storage { outbox: Arc::new(StoreArchive::new(store.clone())), store, raw: files })
}

struct ReadOnly<T>(T);

impl<T: Store> Store for ReadOnly<T> {
    fn get_many(
        &self,
        space: &str,
        keys: &[&str],
        found: &mut dyn FnMut(usize, &[u8]),
    ) -> Result<(), StoreError> {
        self.0.get_many(space, keys, found)
    }

    fn scan(
        &self,
        space: &str,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Record>, StoreError> {
        self.0.scan(space, prefix, after, limit)
    }

    fn write(&self, _: Option<&Lease>, _: &WriteBatch) -> Result<(), StoreError> {
        Err(read_only())
    }

    fn swap(&self, _: &str, _: &str, _: Option<&[u8]>, _: Option<&[u8]>) -> Result<bool, StoreError> {
        Err(read_only())
    }

    fn is_atomic(&self) -> bool {
        self.0.is_atomic()
    }

    fn acquire(&self, _: &Lease, _: Duration) -> Result<bool, StoreError> {
        Err(read_only())
    }

    fn take_over(&self, _: &Lease, _: Duration) -> Result<bool, StoreError> {
        Err(read_only())
    }

    fn renew(&self, _: &Lease, _: Duration) -> Result<(), StoreError> {
        Err(read_only())
    }

    fn release(&self, _: &Lease) -> Result<(), StoreError> {
        Ok(())
    }
}

impl<T: Archive> Archive for ReadOnly<T> {
    fn put(&self, _: &str, _: &[u8]) -> Result<(), StoreError> {
        Err(read_only())
    }

    fn get(&self, name: &str) -> Result<Option<Vec<u8>>, StoreError> {
        self.0.get(name)
    }

    fn delete(&self, _: &str) -> Result<(), StoreError> {
        Err(read_only())
    }

    fn list(&self, prefix: &str, after: Option<&str>, limit: usize) -> Result<Vec<String>, StoreError> {
        self.0.list(prefix, after, limit)
    }
}
