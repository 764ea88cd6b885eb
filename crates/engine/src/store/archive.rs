use crate::store::StoreError;

/// Named blobs: raw pages under `raw/`, and the outbox's batches under `outbox/`.
///
/// A name is parts of `[A-Za-z0-9._-]` joined by `/`, none of them empty or starting with a dot. A blob
/// is seen whole or not at all, and survives a crash of the machine once `put` has returned.
pub trait Archive: Send + Sync {
    /// Stores a blob, replacing one of that name.
    fn put(&self, name: &str, bytes: &[u8]) -> Result<(), StoreError>;

    fn get(&self, name: &str) -> Result<Option<Vec<u8>>, StoreError>;

    /// Deleting what is not there succeeds.
    fn delete(&self, name: &str) -> Result<(), StoreError>;

    /// The first `limit` names, in byte order, that start with `prefix`, which ends in `/`, and are greater
    /// than `after`. Fewer than `limit` means that there are no more.
    fn list(&self, prefix: &str, after: Option<&str>, limit: usize) -> Result<Vec<String>, StoreError>;
}

/// Refuses a name that is outside [`Archive`]'s grammar, such as one that would climb out of a folder.
pub fn check_blob_name(name: &str) -> Result<(), StoreError> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if name.split('/').all(|part| !part.is_empty() && !part.starts_with('.') && part.bytes().all(allowed)) {
        return Ok(());
    }
    Err(StoreError::Unreadable(format!(
        "{name:?} cannot name an archived file. Use letters, digits, `.`, `_` and `-`, and start no part with a dot"
    )))
}
