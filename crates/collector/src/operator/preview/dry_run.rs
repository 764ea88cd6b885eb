//! What a preview has in place of the Loader, the outbox and the raw archive.

use std::sync::Arc;

use duebridge_engine::store::{Archive, MemoryArchive, Store, StoreError, WriteBatch};
use duebridge_engine::target::{Answer, Batch, Target};

pub(super) struct DryRunTarget;

impl Target for DryRunTarget {
    fn send(&self, batch: &Batch<'_>) -> Answer {
        Answer::Accepted { accepted: batch.rows, rejected: Vec::new() }
    }
}

/// An outbox that can send the real one's batches. It lists only its own, so that none of those is an orphan.
pub(super) struct OutboxOverlay {
    base: Arc<dyn Archive>,
    top: MemoryArchive,
}

/// Where the batches of a preview wait in its scratch store between two steps.
const WAITING: &str = "preview outbox";
/// Far more than one chunk of work makes.
const MOST_WAITING: usize = 1 << 20;

impl OutboxOverlay {
    pub(super) fn open(base: Arc<dyn Archive>, scratch: Option<&dyn Store>) -> Result<Self, StoreError> {
        let top = MemoryArchive::new();
        if let Some(scratch) = scratch {
            scratch
                .scan(WAITING, "", None, MOST_WAITING)?
                .iter()
                .try_for_each(|(name, bytes)| top.put(name, bytes))?;
        }
        Ok(Self { base, top })
    }

    /// Keeps its batches for the next step.
    pub(super) fn save(&self, scratch: &dyn Store) -> Result<(), StoreError> {
        let mut writes = WriteBatch::default();
        let sent = writes.then(WAITING);
        scratch.scan(WAITING, "", None, MOST_WAITING)?.iter().for_each(|(name, _)| sent.delete(name));
        scratch.write(None, &writes)?;
        let mut writes = WriteBatch::default();
        let waiting = writes.then(WAITING);
        for name in self.top.list("", None, MOST_WAITING)? {
            waiting.put(&name, &self.top.get(&name)?.unwrap_or_default());
        }
        scratch.write(None, &writes)
    }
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
