//! Writes to the store under a lease.

use std::sync::Arc;

use crate::store::{Store, WriteBatch};
use crate::{CHUNK, Error, Settings};

#[derive(Clone)]
pub(crate) struct Writer {
    pub store: Arc<dyn Store>,
    pub settings: Arc<Settings>,
}

impl Writer {
    pub(crate) fn write(&self, writes: &WriteBatch) -> Result<(), Error> {
        if !writes.is_empty() {
            self.store.write(Some(&self.settings.lease), writes)?;
        }
        Ok(())
    }

    pub(crate) fn delete(&self, keyspace: &str, keys: &[String]) -> Result<(), Error> {
        let mut writes = WriteBatch::default();
        let gone = writes.then(keyspace);
        keys.iter().for_each(|key| gone.delete(key));
        self.write(&writes)
    }

    /// Deletes every record of a keyspace.
    pub(crate) fn clear(&self, keyspace: &str) -> Result<(), Error> {
        loop {
            let keys: Vec<String> =
                self.store.scan(keyspace, "", None, CHUNK)?.into_iter().map(|(key, _)| key).collect();
            self.delete(keyspace, &keys)?;
            if keys.len() < CHUNK {
                return Ok(());
            }
            self.check_deadline()?;
        }
    }

    pub(crate) fn renew_lease(&self) -> Result<(), Error> {
        Ok(self.store.renew(&self.settings.lease, self.settings.lease_ttl)?)
    }

    pub(crate) fn check_interrupt(&self) -> Result<(), Error> {
        if (self.settings.interrupted)() { Err(Error::Interrupted) } else { Ok(()) }
    }

    pub(crate) fn check_deadline(&self) -> Result<(), Error> {
        if self.settings.is_out_of_time() { Err(Error::OutOfTime) } else { Ok(()) }
    }
}
