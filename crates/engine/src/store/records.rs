use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use crate::store::WriteBatch;

/// Why a store or an archive could not do what was asked. Each text names the cause and the remedy, and
/// holds no stored value.
#[derive(Debug, Clone, thiserror::Error)]
pub enum StoreError {
    /// The medium failed: a full disk, a lost connection. The call may or may not have taken effect.
    #[error("{0}")]
    Unavailable(String),
    /// The data is damaged, or of a newer format than this program knows. It was left untouched.
    #[error("{0}")]
    Unreadable(String),
    #[error(
        "the lease `{0}` has passed to another writer; this one stopped without writing. Nothing needs doing"
    )]
    LeaseLost(String),
}

/// The right to write, held by one writer at a time. `holder` is never used for two acquisitions.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Lease {
    pub name: String,
    pub holder: String,
}

impl Lease {
    /// This lease for one attempt at its holder's work. No other attempt has the same holder, so that
    /// [`Store::take_over`] can shut the earlier ones out.
    #[must_use]
    pub fn for_new_attempt(&self) -> Self {
        // The keys of `RandomState` come from the operating system, so they differ between processes.
        let attempt = RandomState::new().hash_one(0);
        Self { name: self.name.clone(), holder: format!("{}#{attempt:016x}", owner(&self.holder)) }
    }

    /// The work of which its holder is an attempt.
    pub(crate) fn owner(&self) -> &str {
        owner(&self.holder)
    }

    /// Whether that holder is this one, or another attempt at the same work.
    pub fn has_same_owner(&self, holder: &str) -> bool {
        owner(holder) == owner(&self.holder)
    }
}

fn owner(holder: &str) -> &str {
    holder.split_once('#').map_or(holder, |(owner, _)| owner)
}

/// A key and its value, as a scan returns them.
pub type Record = (String, Vec<u8>);

/// Ordered records in named spaces.
///
/// Spaces and keys are non-empty UTF-8 of at most 900 bytes without NUL, and sort by their bytes. Values
/// may be empty or many megabytes long. Every read sees every write that has returned, and a write that has
/// returned survives a crash of the process or the machine. Any call may be made from any thread.
pub trait Store: Send + Sync {
    /// Calls `found(index, value)` once for each of `keys` that exists, in any order. Keys may repeat, and
    /// are read fastest when sorted. `found` must not call the store.
    fn get_many(
        &self,
        space: &str,
        keys: &[&str],
        found: &mut dyn FnMut(usize, &[u8]),
    ) -> Result<(), StoreError>;

    /// The first `limit` records, in key order, whose keys start with `prefix` and are greater than `after`.
    /// Fewer than `limit` means that there are no more.
    fn scan(
        &self,
        space: &str,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Record>, StoreError>;

    /// Applies the groups in order: none starts before the one before it has landed whole. After a failure
    /// any part of one group may have landed, unless the store [is atomic](Store::is_atomic). A record is
    /// never torn. With a lease, nothing lands once another holder has acquired it or it was released.
    fn write(&self, lease: Option<&Lease>, changes: &WriteBatch) -> Result<(), StoreError>;

    /// Replaces one small record (under 100 KB) only if it holds `expected`; `None` is "absent".
    fn swap(
        &self,
        space: &str,
        key: &str,
        expected: Option<&[u8]>,
        new: Option<&[u8]>,
    ) -> Result<bool, StoreError>;

    /// Whether one `write` lands whole or not at all, and is seen so by readers.
    fn is_atomic(&self) -> bool;

    /// Takes the lease if it is free, has expired, or is this holder's already. A store on one machine may
    /// ignore `ttl` and free the lease when its process ends.
    fn acquire(&self, lease: &Lease, ttl: Duration) -> Result<bool, StoreError>;

    /// Takes the lease, even an expired one, from a holder that [has the same owner](Lease::has_same_owner). Gives
    /// `false` if it is free or another owner's.
    fn take_over(&self, lease: &Lease, ttl: Duration) -> Result<bool, StoreError>;

    /// Extends the lease, even an expired one, unless it was released or acquired by another since.
    fn renew(&self, lease: &Lease, ttl: Duration) -> Result<(), StoreError>;

    /// Frees the lease if this holder has it.
    fn release(&self, lease: &Lease) -> Result<(), StoreError>;

    /// Makes one short step of converting what an older version has stored, and says whether nothing is left to do.
    /// Until then the store can be read, but may refuse writes. Most stores convert themselves as they are opened.
    fn migrate(&self, _lease: &Lease) -> Result<bool, StoreError> {
        Ok(true)
    }

    /// As [`Store::scan`] without a prefix, but the records are only shown to `visit`, which must not call the
    /// store. Gives the last key if there may be more.
    fn visit(
        &self,
        space: &str,
        after: Option<&str>,
        limit: usize,
        visit: &mut dyn FnMut(&[u8], &[u8]),
    ) -> Result<Option<String>, StoreError> {
        let mut records = self.scan(space, "", after, limit)?;
        records.iter().for_each(|(key, value)| visit(key.as_bytes(), value));
        Ok(if records.len() < limit { None } else { records.pop().map(|(key, _)| key) })
    }

    fn get(&self, space: &str, key: &str) -> Result<Option<Vec<u8>>, StoreError> {
        let mut value = None;
        self.get_many(space, &[key], &mut |_, bytes| value = Some(bytes.to_vec()))?;
        Ok(value)
    }
}
