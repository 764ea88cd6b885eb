//! Blobs as records.

use std::sync::Arc;

use duebridge_engine::store::{Archive, Store, StoreError, WriteBatch, check_blob_name};

const BLOBS: &str = "archive.blobs";
/// The names once more, so that listing reads no blob. A name is there only while its blob is.
const NAMES: &str = "archive.names";

/// An [`Archive`] inside a [`Store`], for processes that share no disk.
pub struct StoreArchive(Arc<dyn Store>);

impl StoreArchive {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self(store)
    }
}

impl Archive for StoreArchive {
    fn put(&self, name: &str, bytes: &[u8]) -> Result<(), StoreError> {
        check_blob_name(name)?;
        let mut changes = WriteBatch::default();
        changes.then(BLOBS).put(name, bytes);
        changes.then(NAMES).put(name, &[]);
        self.0.write(None, &changes)
    }

    fn get(&self, name: &str) -> Result<Option<Vec<u8>>, StoreError> {
        self.0.get(BLOBS, name)
    }

    fn delete(&self, name: &str) -> Result<(), StoreError> {
        let mut changes = WriteBatch::default();
        changes.then(NAMES).delete(name);
        changes.then(BLOBS).delete(name);
        self.0.write(None, &changes)
    }

    fn list(&self, prefix: &str, after: Option<&str>, limit: usize) -> Result<Vec<String>, StoreError> {
        Ok(self.0.scan(NAMES, prefix, after, limit)?.into_iter().map(|(name, _)| name).collect())
    }
}
