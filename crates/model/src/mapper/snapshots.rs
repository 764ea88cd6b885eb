//! The version of each snapshot that raw items of one load share.

use compact_str::CompactString;

use crate::{ItemTypeId, Version};

#[derive(Default)]
pub(crate) struct Snapshots(foldhash::HashMap<(ItemTypeId, usize, CompactString), Version>);

impl Snapshots {
    /// The version of this item's snapshot, which is `first` if the load has not touched it yet.
    pub(crate) fn version(
        &mut self,
        item_type: ItemTypeId,
        slot: usize,
        key: &CompactString,
        first: Version,
    ) -> Version {
        self.0.entry((item_type, slot, key.clone())).or_insert(first).clone()
    }
}
