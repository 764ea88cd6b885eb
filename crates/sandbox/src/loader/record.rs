//! What the Loader remembers of each request.

use serde::Serialize;
use serde_json::Value;

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Rejection {
    pub id: String,
    pub code: &'static str,
    pub message: String,
}

/// Something that a correct sender never does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Violation {
    ChildBeforeParent,
    /// A delete of a row that others still name.
    ParentDeletedFirst,
    /// The same idempotency key with other bytes, even if the first request had no effect.
    KeyReused,
    MissingKey,
    DuplicateId,
    MalformedBatch,
    MalformedRow,
    /// Only with [`crate::Strictness::CreateOnly`].
    ChangedAfterCreation,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Breach {
    pub violation: Violation,
    /// The position in [`crate::Loader::batches`].
    pub batch: usize,
    pub detail: String,
}

/// One request for a known object, whatever became of it.
#[derive(Debug, Clone, PartialEq, Default, Serialize)]
pub struct Batch {
    pub object: String,
    /// Without its quotes.
    pub key: String,
    /// As sent, with the envelope's names for `id` and `deleted` put back. Empty unless rows are kept.
    pub rows: Vec<Value>,
    /// `None` when no whole answer was given.
    pub status: Option<u16>,
    /// Its rows were worked through, whatever the answer. Not so for a replay.
    pub applied: bool,
    /// It got the stored answer of an earlier request with this key.
    pub replayed: bool,
    pub accepted: usize,
    pub rejected: Vec<Rejection>,
}
