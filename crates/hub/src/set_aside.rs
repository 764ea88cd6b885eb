//! The raw items that could not be read or mapped, kept as long as their load.

use std::hash::{DefaultHasher, Hash, Hasher};

use duebridge_model::escape_bytes;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::error::Result;
use crate::history;
use crate::records::{Keyspace, Records};
use crate::size::one_page;

/// A raw item that was acknowledged and is not composed.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub(crate) struct SetAside {
    pub load_id: u64,
    pub line: u64,
    pub reason: String,
    /// As it was sent, up to 256 KiB.
    pub text: String,
}

const KEPT_TEXT_BYTES: usize = 256 << 10;

/// As much of a raw item as is kept when it is set aside.
pub(crate) fn kept_text(source: &str) -> &str {
    &source[..source.floor_char_boundary(KEPT_TEXT_BYTES)]
}

/// Tells a raw item from the others of its load.
pub(crate) fn fingerprint(line: u64, source: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    (line, kept_text(source)).hash(&mut hasher);
    hasher.finish()
}

impl SetAside {
    pub(crate) fn fingerprint(&self) -> u64 {
        fingerprint(self.line, &self.text)
    }

    /// `index` counts those of its load.
    pub(crate) fn key(&self, index: u64) -> String {
        format!("{}/{index:08x}", history::key(self.load_id))
    }
}

/// Gives those of the newest load first, each with its key, and says whether more follow.
pub(crate) fn list(
    records: &Records,
    load: Option<u64>,
    after: Option<&str>,
    limit: usize,
) -> Result<(Vec<(String, SetAside)>, bool)> {
    let prefix = load.map(history::key).unwrap_or_default();
    // A load that is still being written has some already, and may yet be refused.
    let mut load_id = 0;
    let mut is_committed = false;
    let committed = records.scan::<SetAside>(Keyspace::SetAside, &prefix, after).map(|record| {
        let (key, item) = record?;
        if load_id != item.load_id {
            load_id = item.load_id;
            is_committed = records.get::<IgnoredAny>(Keyspace::Loads, &history::key(load_id))?.is_some();
        }
        Ok(is_committed.then_some((key, item)))
    });
    let bytes_of = |(_, item): &(String, SetAside)| item.text.len() + escape_bytes(item.text.as_bytes());
    one_page(committed.filter_map(Result::transpose), limit, bytes_of)
}

/// Those of one load, in their order, each with its key.
pub(crate) fn of_load(
    records: &Records,
    load: u64,
    mut each: impl FnMut(String, SetAside) -> Result<()>,
) -> Result<()> {
    let prefix = history::key(load);
    records
        .scan(Keyspace::SetAside, &prefix, None)
        .try_for_each(|record| record.and_then(|(key, item)| each(key, item)))
}

pub(crate) fn forget(records: &Records, load: u64) -> Result<()> {
    records.delete_prefix(Keyspace::SetAside, &history::key(load))
}
