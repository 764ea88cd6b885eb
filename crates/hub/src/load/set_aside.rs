//! The raw items that could not be read or mapped, kept as long as their load.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Load;
use crate::error::Result;
use crate::history;
use crate::pool::{PAGE, Pool, Space};

/// A raw item that was acknowledged and is not composed.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub(crate) struct SetAside {
    pub load_id: u64,
    pub line: u64,
    pub reason: String,
    /// As it was sent, up to 256 KiB.
    pub text: String,
}

impl SetAside {
    /// `index` counts those of its load.
    pub(crate) fn key(&self, index: u64) -> String {
        format!("{}/{index:08x}", history::key(self.load_id))
    }
}

impl Pool {
    /// Those of the newest load first, each with its key.
    pub(crate) fn set_aside(
        &self,
        load: Option<u64>,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<(String, SetAside)>> {
        let (prefix, mut found) = (load.map(history::key).unwrap_or_default(), Vec::new());
        // A load that is still being written has some already, and may yet be refused.
        let (mut load_id, mut is_committed) = (0, false);
        for record in self.scan::<SetAside>(Space::SetAside, &prefix, after) {
            let (key, item) = record?;
            if load_id != item.load_id {
                (load_id, is_committed) = (item.load_id, self.entry::<Load>(item.load_id)?.is_some());
            }
            found.extend(is_committed.then_some((key, item)));
            if found.len() == limit {
                break;
            }
        }
        Ok(found)
    }

    pub(crate) fn forget_set_aside(&self, load: u64) -> Result<()> {
        self.delete_prefix(Space::SetAside, &history::key(load), PAGE)
    }
}
