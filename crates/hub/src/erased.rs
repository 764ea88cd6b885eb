//! The list of erased items, which no load may bring back.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use duebridge_engine::store::WriteBatch;
use duebridge_model::{ItemTypeId, Model, unpad};

use crate::error::Result;
use crate::records::{Keyspace, Records};
use crate::signal::lock;

/// This counter changes with the list.
const REVISION: &str = "erased";

/// Keys, by their item type.
pub(crate) type Keys = BTreeMap<ItemTypeId, BTreeSet<String>>;

/// The list at one time.
#[derive(Default)]
pub(crate) struct ErasedKeys {
    pub revision: u64,
    pub keys: Keys,
}

impl ErasedKeys {
    pub(crate) fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    pub(crate) fn contains(&self, item_type: ItemTypeId, key: &str) -> bool {
        self.keys.get(&item_type).is_some_and(|keys| keys.contains(key))
    }

    /// Whether one of the keys stands in a raw item's text, for when the model cannot say whose that is.
    pub(crate) fn are_named_in(&self, source: &str) -> bool {
        let is_key =
            |text: &str| self.keys.values().any(|keys| keys.contains(text) || keys.contains(unpad(text)));
        let has_key =
            |value: &str| is_key(value.trim()) || value.split(|c: char| !c.is_alphanumeric()).any(is_key);
        if self.is_empty() {
            false
        } else if source.starts_with('<') {
            // The numbers in an IDoc's control record and in its tags are nobody's key.
            let segments = source.split_once("</EDI_DC").map_or(source, |(_, rest)| rest);
            segments.split('<').filter_map(|element| element.split_once('>')).any(|(_, text)| has_key(text))
        } else {
            source.split([',', ';', '\t', '|', '"', '\n']).any(has_key)
        }
    }
}

/// Each record is under an item's type and key, and holds those of the item whose erasure took it along.
#[derive(Clone)]
pub(crate) struct ErasedList {
    records: Records,
    model: Arc<Model>,
    last_read: Arc<Mutex<Arc<ErasedKeys>>>,
}

impl ErasedList {
    pub(crate) fn new(records: Records, model: Arc<Model>) -> Self {
        Self { records, model, last_read: Arc::default() }
    }

    pub(crate) fn revision(&self) -> Result<u64> {
        Ok(self.records.get(Keyspace::Counters, REVISION)?.unwrap_or_default())
    }

    pub(crate) fn read(&self) -> Result<Arc<ErasedKeys>> {
        let revision = self.revision()?;
        let mut last_read = lock(&self.last_read);
        if last_read.revision != revision {
            *last_read = Arc::new(ErasedKeys { revision, keys: self.select(|_| true)? });
        }
        Ok(last_read.clone())
    }

    /// The items that were erased with this one, and itself. There are none if it was never erased.
    pub(crate) fn family(&self, item_type: ItemTypeId, key: &str) -> Result<Keys> {
        let head = self.name(item_type, key);
        self.select(|of| of == head)
    }

    /// The caller holds the lease of the items, as for [`Self::remove`].
    pub(crate) fn add(&self, item_type: ItemTypeId, key: &str, family: &Keys) -> Result<()> {
        let mut changes = WriteBatch::default();
        let head = serde_json::to_vec(&self.name(item_type, key))?;
        let list = changes.then(&self.records.keyspace(Keyspace::Erased));
        self.names(family).for_each(|name| list.put(&name, &head));
        self.write(changes)
    }

    pub(crate) fn remove(&self, family: &Keys) -> Result<()> {
        let mut changes = WriteBatch::default();
        let list = changes.then(&self.records.keyspace(Keyspace::Erased));
        self.names(family).for_each(|name| list.delete(&name));
        self.write(changes)
    }

    fn write(&self, mut changes: WriteBatch) -> Result<()> {
        self.records.put(Keyspace::Counters, REVISION, &(self.revision()? + 1), &mut changes)?;
        Ok(self.records.store.write(None, &changes)?)
    }

    fn name(&self, item_type: ItemTypeId, key: &str) -> String {
        format!("{}/{key}", self.model.items[item_type].name)
    }

    fn names(&self, keys: &Keys) -> impl Iterator<Item = String> {
        keys.iter().flat_map(|(item_type, keys)| keys.iter().map(|key| self.name(*item_type, key)))
    }

    fn select(&self, by_head: impl Fn(&str) -> bool) -> Result<Keys> {
        let mut keys = Keys::new();
        for record in self.records.scan::<String>(Keyspace::Erased, "", None) {
            let (name, head) = record?;
            let (item_type, key) = name.split_once('/').unwrap_or_default();
            if let Some(item_type) = self.model.item(item_type).filter(|_| by_head(&head)) {
                keys.entry(item_type).or_default().insert(key.to_owned());
            }
        }
        Ok(keys)
    }
}
