//! The version of each snapshot that raw items of one load share.

use std::collections::HashMap;

use compact_str::CompactString;

use crate::{ItemTypeId, Version};

#[derive(Default)]
pub(crate) struct Snapshots(Vec<((ItemTypeId, usize), OfCollection)>);

/// Sources send their keys in order, which needs no hashing.
#[derive(Default)]
struct OfCollection {
    rising: Vec<(CompactString, Version)>,
    others: HashMap<CompactString, Version, foldhash::fast::RandomState>,
}

impl Snapshots {
    /// The version of this item's snapshot, which is `first` if the load has not touched it yet.
    #[inline]
    pub(crate) fn version(
        &mut self,
        item_type: ItemTypeId,
        slot: usize,
        key: &CompactString,
        first: Version,
    ) -> Version {
        let index = self.0.iter().position(|(known, _)| *known == (item_type, slot)).unwrap_or_else(|| {
            self.0.push(((item_type, slot), OfCollection::default()));
            self.0.len() - 1
        });
        let OfCollection { rising, others } = &mut self.0[index].1;
        if rising.last().is_none_or(|(last, _)| last < key) {
            rising.push((key.clone(), first.clone()));
            return first;
        }
        match rising.binary_search_by(|(known, _)| known.cmp(key)) {
            Ok(found) => rising[found].1.clone(),
            Err(_) => others.entry(key.clone()).or_insert(first).clone(),
        }
    }
}
