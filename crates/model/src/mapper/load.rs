//! What the raw items of one load share: rising versions, snapshots, and the rule for unreadable values.

use super::snapshots::Snapshots;
use super::steps::Mapped;
use crate::{Value, Version};

/// What becomes of a raw item with a value that cannot be read. Inside a snapshot it is always stored,
/// since leaving it out would remove its element.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unreadable {
    /// The raw item is refused.
    SetAside,
    /// The value is stored as bad, and the rows that use it cannot be mapped until it is read again.
    Store,
}

pub(super) struct LoadState {
    pub unreadable: Unreadable,
    /// The version of what is being mapped, unless its source gives one.
    pub arrival: Version,
    pub snapshots: Snapshots,
}

impl LoadState {
    /// `version` with a part above all before it in this load.
    pub(super) fn next(&mut self, version: &Version) -> Version {
        self.arrival.part += 1;
        Version { part: self.arrival.part, ..version.clone() }
    }

    pub(super) fn readable<'v>(&self, value: &'v Value) -> Mapped<&'v Value> {
        match value.fault() {
            Some(reason) if self.unreadable == Unreadable::SetAside => Err(reason.clone()),
            _ => Ok(value),
        }
    }
}
