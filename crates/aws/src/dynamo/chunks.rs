//! Long values, which are written outside a transaction at half the price.
//!
//! Such a value is written in chunks under a fresh id, and becomes visible when a block refers to that id, so it is
//! never torn and needs no fence. Chunks that no block refers to are listed as *loose* from before they are written
//! until they are deleted, so a crash leaves no debtor's data behind for good.

use std::time::Duration;

use duebridge_engine::store::StoreError;
use duebridge_storage::packed::Reference;

use super::table::{Attribute, Item, Keys, Operation, Step, Table};

/// Leaves room for the keys and names within an item's 400 KB.
const CHUNK_BYTES: usize = 350_000;
pub(super) const VALUE: &str = "v";
const CHUNKS_ID: &str = "chunks_id";
const CHUNK_COUNT: &str = "chunks";
const LOOSE: &str = "loose";
const LOOSE_SINCE: &str = "since_ms";
/// Far longer than a writer can live, so that chunks still being written are never swept.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 3600);

pub(super) struct Chunks {
    id: String,
    count: i64,
}

impl Chunks {
    pub fn of(reference: &Reference) -> Self {
        Self {
            id: format!("{:032x}", reference.id),
            count: (reference.length as usize).div_ceil(CHUNK_BYTES) as i64,
        }
    }

    /// From their listing, or from a record of format 1.
    pub fn named_by(item: &Item) -> Option<Self> {
        Some(Self { id: item.text(CHUNKS_ID)?.to_owned(), count: item.number(CHUNK_COUNT)? })
    }

    /// A partition each, since one takes only 1 MB a second.
    fn addresses(&self) -> impl Iterator<Item = Item> {
        (0..self.count).map(|index| Item::at(&format!("chunk{index}:{}", self.id), &self.id))
    }

    pub fn list_as_loose(&self, table: &Table) -> Operation {
        let listing = (Item::at(LOOSE, &self.id).with(CHUNKS_ID, Attribute::text(&self.id)))
            .with(CHUNK_COUNT, Attribute::number(self.count));
        Operation::Put(listing.with(LOOSE_SINCE, Attribute::number(table.aws.clock().now().as_millisecond())))
    }

    pub fn unlist(&self) -> Operation {
        Operation::Delete(Item::at(LOOSE, &self.id))
    }

    pub fn create(&self, table: &Table, value: &[u8]) -> Result<(), StoreError> {
        // A transaction, because a late repeat of a plain put could list them again once they are in use.
        table.transact(&[Step(self.list_as_loose(table), Vec::new())])?;
        let parts = self.addresses().zip(value.chunks(CHUNK_BYTES));
        Ok(table.write_batches(
            parts.map(|(item, part)| Operation::Put(item.with(VALUE, Attribute::bytes(part)))),
        )?)
    }

    pub fn read(&self, table: &Table) -> Result<Option<Vec<u8>>, StoreError> {
        let mut value = Vec::new();
        for address in self.addresses() {
            let Some(part) = table.get(&address)?.and_then(|chunk| chunk.bytes(VALUE)) else {
                return Ok(None);
            };
            value.extend(part);
        }
        Ok(Some(value))
    }

    pub fn delete(&self, table: &Table) -> Result<(), StoreError> {
        table.write_batches(self.addresses().map(Operation::Delete))?;
        Ok(table.write_batches([self.unlist()].into_iter())?)
    }
}

/// Deletes the chunks that a crash left behind.
pub(super) fn sweep(table: &Table) -> Result<(), StoreError> {
    let limit = table.aws.clock().now().as_millisecond() - ABANDONED_AFTER.as_millis() as i64;
    let listed = table.query(LOOSE, Keys::StartingWith("", None), 1000)?.items;
    let abandoned = listed.iter().filter(|item| item.number(LOOSE_SINCE).is_some_and(|since| since < limit));
    abandoned.filter_map(Chunks::named_by).try_for_each(|chunks| chunks.delete(table))
}
