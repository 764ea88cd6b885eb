//! The new updates of a replay, and which loads they stand for.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use duebridge_model::codec::{Reader, put_number, put_text};
use duebridge_model::{Item, ItemTypeId, TypeId, Update};

use crate::error::Result;
use crate::queue::Sorter;

/// How much of what a load once gave is taken back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Coverage {
    Whole,
    /// Some of its raw items could not be mapped again, so only the items that get a new update from it lose the old.
    Partial,
}

/// By load.
#[derive(Default)]
pub(super) struct Covered(pub BTreeMap<u64, Coverage>);

impl Covered {
    /// `renewed` are the loads that have a new update for the item.
    pub(super) fn takes_back(&self, load: u64, renewed: &BTreeSet<u64>) -> bool {
        self.0.get(&load).is_some_and(|coverage| *coverage == Coverage::Whole || renewed.contains(&load))
    }
}

pub(super) struct SortedUpdates(Sorter);

impl SortedUpdates {
    pub(super) fn new(folder: &Path) -> Self {
        Self(Sorter::new(folder))
    }

    pub(super) fn add(&mut self, updates: &[Update]) -> Result<()> {
        for Update { item_type, key, change } in updates {
            self.0.add(&format!("{:04x}{key}", item_type.index()), |out| {
                put_number(item_type.index() as u64, out);
                put_text(key, out);
                change.encode(out);
            })?;
        }
        Ok(())
    }

    /// In the order of the items' types and keys.
    pub(super) fn drain(self, mut each: impl FnMut(Update) -> Result<()>) -> Result<()> {
        self.0.drain(|bytes| {
            let mut reader = Reader::new(bytes);
            let item_type = ItemTypeId::at(reader.number()? as usize);
            each(Update { item_type, key: reader.text()?.into(), change: Item::decode(reader.rest())? })
        })
    }
}
