//! Leases as locks on files, which the system frees when their process ends.

use std::collections::HashMap;
use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use duebridge_engine::store::{Lease, StoreError};
use twox_hash::XxHash3_64;

use crate::disk;

pub(super) struct Leases {
    folder: PathBuf,
    held: HashMap<String, Lock>,
}

struct Lock {
    holder: String,
    file: File,
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing alone leaves it locked for as long as a child that is being started shares the handle.
        let _ = self.file.unlock();
    }
}

impl Leases {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, held: HashMap::new() }
    }

    pub fn acquire(&mut self, lease: &Lease) -> Result<bool, StoreError> {
        if let Some(lock) = self.held.get(&lease.name) {
            return Ok(lock.holder == lease.holder);
        }
        let Some(file) = self.lock(&lease.name).map_err(|error| disk::explain(&self.folder, &error))? else {
            return Ok(false);
        };
        self.held.insert(lease.name.clone(), Lock { holder: lease.holder.clone(), file });
        Ok(true)
    }

    pub fn take_over(&mut self, lease: &Lease) -> bool {
        let lock = self.held.get_mut(&lease.name).filter(|lock| lease.has_same_owner(&lock.holder));
        lock.map(|lock| lock.holder.clone_from(&lease.holder)).is_some()
    }

    /// The file is never deleted: two processes could then each lock a file of that name.
    fn lock(&self, name: &str) -> io::Result<Option<File>> {
        disk::create_folder(&self.folder)?;
        let legible: String =
            name.chars().take(60).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
        let path = self.folder.join(format!("{legible}-{:016x}", XxHash3_64::oneshot(name.as_bytes())));
        let file = File::options().append(true).create(true).mode(0o600).open(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    pub fn check(&self, lease: &Lease) -> Result<(), StoreError> {
        match self.held.get(&lease.name) {
            Some(lock) if lock.holder == lease.holder => Ok(()),
            _ => Err(StoreError::LeaseLost(lease.name.clone())),
        }
    }

    pub fn release(&mut self, lease: &Lease) {
        if self.check(lease).is_ok() {
            self.held.remove(&lease.name);
        }
    }
}
