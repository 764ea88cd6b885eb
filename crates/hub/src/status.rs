//! What a pool has left to do.

use std::collections::BTreeMap;

use duebridge_engine::{RowErrorKind, RowState};
use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

/// What a pool has left to do.
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Pool)]
pub(crate) struct PoolStatus {
    pub name: String,
    pub feeds: Vec<String>,
    /// Raw items that wait to be composed.
    pub pending: u64,
    /// When the oldest of them arrived.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub pending_since: Option<Timestamp>,
    pub targets: BTreeMap<String, TargetStatus>,
}

#[derive(Debug, Default, Serialize, ToSchema)]
pub(crate) struct TargetStatus {
    /// Whether a publication has anything to do or is under way.
    pub pending: bool,
    /// Batches that the target has not answered yet.
    pub outbox: u64,
    pub held: u64,
    pub rejected: u64,
    pub conflict: u64,
    pub unmappable: u64,
    /// Why the last publication failed.
    pub error: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = RowStatus)]
pub(crate) enum Status {
    Rejected,
    Unmappable,
    Conflict,
    Held,
    Pending,
    Published,
    /// The target has no row of this item, and is due none.
    Absent,
}

impl Status {
    pub(crate) fn of(row: &RowState) -> Self {
        match row.error.as_ref().map(|error| error.kind) {
            Some(RowErrorKind::Held | RowErrorKind::MassRemoval) => Self::Held,
            Some(RowErrorKind::Rejected) => Self::Rejected,
            Some(RowErrorKind::Conflict) => Self::Conflict,
            Some(RowErrorKind::Unmappable) => Self::Unmappable,
            None if row.unknown || row.removing => Self::Pending,
            None => Self::Published,
        }
    }
}
