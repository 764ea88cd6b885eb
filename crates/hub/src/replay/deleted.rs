//! Lets a delete through the API follow its item to a corrected key.

use std::collections::BTreeMap;

use duebridge_model::{Item, ItemTypeId, KEY_SEPARATOR, Update, Version};

use crate::erased::ErasedKeys;
use crate::error::Result;
use crate::kept::Kept;
use crate::load::Reread;

/// The key that was deleted and the delete's version, by the type, load and position of each raw item that made the item.
pub(super) struct Deleted(BTreeMap<(ItemTypeId, u64, u32), (String, Version)>);

impl Deleted {
    pub(super) fn read(reread: &Reread, loads: &[u64]) -> Result<Self> {
        let mut deleted = BTreeMap::new();
        for &load in loads {
            if let Some(Kept::Delete { item_type, key, time, origins }) = reread.kept.get(load)?
                && let Some(item_type) = reread.mapping.model.item(&item_type)
            {
                let delete = (key, Version { time, load, ..Version::default() });
                deleted.extend(origins.into_iter().map(|(load, at)| ((item_type, load, at), delete.clone())));
            }
        }
        Ok(Self(deleted))
    }

    /// The tombstones for the updates of one raw item, where that made a deleted item and now gives another key.
    pub(super) fn tombstones(&self, source: &str, updates: &[Update]) -> Vec<Update> {
        let tombstone = |update: &Update| {
            let origin = update.change.newest()?;
            let (key, version) = self.0.get(&(update.item_type, origin.load, origin.position))?;
            let is_unmoved = updates.iter().any(|it| it.item_type == update.item_type && it.key == key);
            // Positions shift when a raw item before it is erased or recovered, so its text must bear the key out.
            let is_named = |part: &str| {
                ErasedKeys { revision: 0, keys: [(update.item_type, [part.to_owned()].into())].into() }
                    .are_named_in(source)
            };
            (!is_unmoved && key.split(KEY_SEPARATOR).all(is_named)).then(|| Update {
                item_type: update.item_type,
                key: update.key.clone(),
                change: Item::tombstone(version.clone()),
            })
        };
        updates.iter().filter_map(tombstone).collect()
    }
}
