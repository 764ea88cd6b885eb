//! Values that stand outside their blocks. A short one is an item that changes in its block's transaction, and a long
//! one is in [`Chunks`].

use std::collections::HashMap;

use duebridge_engine::store::StoreError;
use duebridge_storage::packed::{Reference, ValueChange};
use twox_hash::XxHash3_64;

use super::chunks::{Chunks, VALUE};
use super::lanes::in_lanes;
use super::table::{Attribute, Item, KEYS_PER_READ, Operation, Table};

/// Part of the format. Above this, what chunks save outweighs what their listing costs.
const LONGEST_ITEM: u32 = 8000;

fn chunks(reference: &Reference) -> Option<Chunks> {
    (reference.length > LONGEST_ITEM).then(|| Chunks::of(reference))
}

fn address(space: &str, key: &str) -> Item {
    Item::at(&format!("v{}:{space}", XxHash3_64::oneshot(key.as_bytes()) % 256), key)
}

pub(super) fn read(
    table: &Table,
    space: &str,
    wanted: &[(&str, Reference)],
) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
    let short = wanted.iter().filter(|(_, reference)| chunks(reference).is_none());
    let addresses: Vec<Item> = short.map(|(key, _)| address(space, key)).collect();
    let items = in_lanes(addresses.chunks(KEYS_PER_READ).collect(), |_, batch| Ok(table.get_batch(batch)?))?;
    let items: HashMap<&str, &Item> = items.iter().flatten().map(|item| (item.key(), item)).collect();
    let long = wanted.iter().filter_map(|(_, reference)| chunks(reference)).collect();
    let mut long = in_lanes(long, |_, chunks| chunks.read(table))?.into_iter();
    let value = |(key, reference): &(&str, Reference)| match chunks(reference) {
        Some(_) => long.next()?,
        None => items.get(key)?.bytes(VALUE),
    };
    Ok(wanted.iter().map(value).collect())
}

pub(super) fn old_chunks(change: &ValueChange<'_>) -> Option<Chunks> {
    chunks(change.old.as_ref()?)
}

pub(super) fn new_chunks<'a>(change: &'a ValueChange<'_>) -> Option<(Chunks, &'a [u8])> {
    let (reference, stored) = change.new.as_ref()?;
    Some((chunks(reference)?, stored))
}

/// The change's part of its block's transaction: at most one operation for the old value, and one for the new.
pub(super) fn operations(table: &Table, space: &str, change: &ValueChange<'_>) -> Vec<Operation> {
    let new = change.new.as_ref().map(|(reference, stored)| match chunks(reference) {
        Some(chunks) => chunks.unlist(),
        None => Operation::Put(address(space, change.key).with(VALUE, Attribute::bytes(stored))),
    });
    let old = change.old.as_ref().and_then(|reference| match chunks(reference) {
        Some(chunks) => Some(chunks.list_as_loose(table)),
        None if matches!(new, Some(Operation::Put(_))) => None,
        None => Some(Operation::Delete(address(space, change.key))),
    });
    new.into_iter().chain(old).collect()
}
