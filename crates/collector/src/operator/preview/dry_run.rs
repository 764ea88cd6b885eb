//! What a preview has in place of the Loader, the outbox and the raw archive.

use std::sync::Arc;

use duebridge_engine::store::{Archive, MemoryArchive, StoreError};
use duebridge_engine::target::{Answer, Batch, Target};

pub(super) struct DryRunTarget;

impl Target for DryRunTarget {
    fn send(&self, batch: &Batch<'_>) -> Answer {
        Answer::Accepted { accepted: batch.rows, rejected: Vec::new() }
    }
}

/// An outbox that can send the real one's batches. It lists only its own, so that none of those is an orphan.
pub(super) struct OutboxOverlay {
    pub base: Arc<dyn Archive>,
    pub top: MemoryArchive,
}

impl Archive for OutboxOverlay {
    fn put(&self, name: &str, bytes: &[u8]) -> Result<(), StoreError> {
        self.top.put(name, bytes)
    }

    fn get(&self, name: &str) -> Result<Option<Vec<u8>>, StoreError> {
        self.top.get(name)?.map_or_else(|| self.base.get(name), |bytes| Ok(Some(bytes)))
    }

    fn delete(&self, name: &str) -> Result<(), StoreError> {
        self.top.delete(name)
    }

    fn list(&self, prefix: &str, after: Option<&str>, limit: usize) -> Result<Vec<String>, StoreError> {
        self.top.list(prefix, after, limit)
    }
}

/// An archive that keeps nothing.
pub(super) struct NullArchive;

impl Archive for NullArchive {
    fn put(&self, _: &str, _: &[u8]) -> Result<(), StoreError> {
        Ok(())
    }

    fn get(&self, _: &str) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(None)
    }

    fn delete(&self, _: &str) -> Result<(), StoreError> {
        Ok(())
    }

    fn list(&self, _: &str, _: Option<&str>, _: usize) -> Result<Vec<String>, StoreError> {
        Ok(Vec::new())
    }
}
