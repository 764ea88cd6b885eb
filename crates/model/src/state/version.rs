//! The versions that decide which of two values wins.

use std::sync::Arc;

use compact_str::CompactString;

/// When something was set. Versions compare as whole tuples, in the order of these fields.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    /// Microseconds since 1970: the source's own time, else the time of arrival.
    pub time: i64,
    /// The source's counter, zero-padded and not empty. Few sources have one, and every value has a version.
    pub counter: Option<Arc<CompactString>>,
    pub load: u64,
    /// The raw item's place in its load.
    pub position: u32,
    /// Tells apart what one raw item, or one snapshot, sets.
    pub part: u32,
}

/// What a tombstone and a snapshot leave standing.
#[derive(Clone, Copy, Default)]
pub(super) struct Cutoff<'a> {
    pub(super) deleted: Option<&'a Version>,
    pub(super) snapshot: Option<&'a Version>,
}

impl Cutoff<'_> {
    pub(super) fn keeps(self, version: &Version) -> bool {
        Some(version) > self.deleted && Some(version) >= self.snapshot
    }

    pub(super) fn trim(self, version: &mut Option<Version>) {
        version.take_if(|version| !self.keeps(version));
    }
}

pub(super) fn raise(version: &mut Option<Version>, other: Option<Version>) {
    if other > *version {
        *version = other;
    }
}
