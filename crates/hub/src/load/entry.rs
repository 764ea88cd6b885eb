//! A load as the history keeps it, and as its request is answered.

use duebridge_formats::SkippedLines;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::history::{Entry, SequenceNumber};
use crate::records::Keyspace;

/// The raw items of one request.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub(crate) struct Load {
    /// Rises within the pool, with gaps.
    pub load_id: u64,
    /// The raw items in the body, with those that the next four count.
    pub count: u64,
    pub set_aside: u64,
    /// IDocs that were loaded before.
    pub duplicates: u64,
    /// Raw items that the model leaves out by a `when`, such as the address of a vendor.
    #[serde(default)]
    pub filtered: u64,
    /// Raw items that were dropped because their item has been erased.
    #[serde(default)]
    pub erased: u64,
    /// Why the first ten were set aside.
    pub errors: Vec<ItemError>,
    /// Columns and keys that the raw type does not have.
    pub ignored_columns: Vec<String>,
    /// A workbook's sheets other than the first.
    #[serde(default)]
    pub ignored_sheets: Vec<String>,
    #[serde(default)]
    pub skipped_lines: SkippedLines,
    /// What the bytes were read as.
    pub encoding: Option<String>,
    pub source: Source,
    pub feed: Option<String>,
    pub raw_type: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub arrived_at: Timestamp,
    pub idempotency_key: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = LoadSource)]
pub(crate) enum Source {
    #[default]
    Items,
    Idocs,
    /// An item was deleted through the API.
    Delete,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub(crate) struct ItemError {
    /// Where the raw item starts in the body.
    pub line: u64,
    pub reason: String,
}

impl Entry for Load {
    const KEYSPACE: Keyspace = Keyspace::Loads;

    fn number(&self) -> SequenceNumber {
        SequenceNumber { id: self.load_id, time: self.arrived_at }
    }
}

impl Load {
    pub(crate) fn new(number: SequenceNumber, source: Source) -> Self {
        Self { load_id: number.id, arrived_at: number.time, source, ..Self::default() }
    }
}
