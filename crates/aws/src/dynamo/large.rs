//! Values too large for one item.
//!
//! Such a value is written in chunks under a fresh id, and becomes visible when the record is pointed at
//! that id, so it is never torn. Chunks that no record points at are listed as *loose* from before they are
//! written until they are deleted, so a crash leaves no debtor's data behind for good.

use std::time::Duration;

use duebridge_engine::store::StoreError;

use super::lease::Fence;
use super::table::{Attribute, Condition, Item, Operation, Step, Table, unique_id};

/// Leaves room for the keys and names within an item's 400 KB.
pub(super) const CHUNK_BYTES: usize = 350_000;
pub(super) const VALUE: &str = "v";
/// On a record whose value is in chunks, in place of [`VALUE`].
pub(super) const CHUNKS_ID: &str = "chunks_id";
const CHUNK_COUNT: &str = "chunks";
const LOOSE: &str = "loose";
const LOOSE_SINCE: &str = "since_ms";
/// Far longer than a writer can live, so that chunks still being written are never swept.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 3600);

struct Chunks {
    id: String,
    count: i64,
}

impl Chunks {
    fn of(item: &Item) -> Option<Self> {
        Some(Self { id: item.text(CHUNKS_ID)?.to_owned(), count: item.number(CHUNK_COUNT)? })
    }

    fn name_on(&self, item: Item) -> Item {
        item.with(CHUNKS_ID, Attribute::text(&self.id)).with(CHUNK_COUNT, Attribute::number(self.count))
    }

    /// A partition each, since one takes only 1 MB a second.
    fn addresses(&self) -> impl Iterator<Item = Item> {
        (0..self.count).map(|index| Item::at(&format!("chunk{index}:{}", self.id), &self.id))
    }

    fn loose_address(&self) -> Item {
        Item::at(LOOSE, &self.id)
    }

    fn list_as_loose(&self, table: &Table) -> Operation {
        let now = Attribute::number(table.aws.clock().now().as_millisecond());
        Operation::Put(self.name_on(self.loose_address()).with(LOOSE_SINCE, now))
    }

    fn create(table: &Table, value: &[u8]) -> Result<Self, StoreError> {
        let chunks = Self { id: unique_id(), count: value.len().div_ceil(CHUNK_BYTES) as i64 };
        // A transaction, because a late repeat of a plain put could list them again once they are in use.
        table.transact(&[Step(chunks.list_as_loose(table), Vec::new())])?;
        let parts = chunks.addresses().zip(value.chunks(CHUNK_BYTES));
        table.write_batches(
            parts.map(|(item, part)| Operation::Put(item.with(VALUE, Attribute::bytes(part)))),
        )?;
        Ok(chunks)
    }

    fn read(&self, table: &Table) -> Result<Option<Vec<u8>>, StoreError> {
        let mut value = Vec::new();
        for address in self.addresses() {
            let Some(part) = table.get(&address)?.and_then(|chunk| chunk.bytes(VALUE)) else {
                return Ok(None);
            };
            value.extend(part);
        }
        Ok(Some(value))
    }

    fn delete(&self, table: &Table) -> Result<(), StoreError> {
        table.write_batches(self.addresses().map(Operation::Delete))?;
        Ok(table.write_batches([Operation::Delete(self.loose_address())].into_iter())?)
    }
}

/// The value of a record that was just read, or `None` if it has been deleted since.
pub(super) fn value_of(table: &Table, mut record: Item) -> Result<Option<Vec<u8>>, StoreError> {
    loop {
        let Some(chunks) = Chunks::of(&record) else {
            return record.bytes(VALUE).map(Some).ok_or_else(|| damaged(table, &record));
        };
        if let Some(value) = chunks.read(table)? {
            return Ok(Some(value));
        }
        // A writer may have replaced the value and deleted its chunks meanwhile.
        match table.get(&record.address())? {
            None => return Ok(None),
            Some(newer) if newer != record => record = newer,
            Some(_) => return Err(damaged(table, &record)),
        }
    }
}

/// Writes or deletes one record whose old or new value is in chunks.
pub(super) fn replace(
    table: &Table,
    fence: Fence<'_>,
    address: &Item,
    value: Option<&[u8]>,
) -> Result<(), StoreError> {
    let (change, unlist) = match value {
        None => (Operation::Delete(address.clone()), None),
        Some(small) if small.len() <= CHUNK_BYTES => {
            (Operation::Put(address.clone().with(VALUE, Attribute::bytes(small))), None)
        }
        Some(large) => {
            let chunks = Chunks::create(table, large)?;
            (Operation::Put(chunks.name_on(address.clone())), Some(Operation::Delete(chunks.loose_address())))
        }
    };
    // It goes round again only when another writer has replaced the record between the read and the write.
    loop {
        let old = table.get(address)?.as_ref().and_then(Chunks::of);
        let unchanged = match &old {
            Some(old) => Condition::Equals(CHUNKS_ID, Attribute::text(&old.id)),
            None => Condition::Lacks(CHUNKS_ID),
        };
        let listings = unlist.clone().into_iter().chain(old.as_ref().map(|old| old.list_as_loose(table)));
        let mut steps = vec![Step(change.clone(), vec![unchanged])];
        steps.extend(listings.map(|operation| Step(operation, Vec::new())));
        if fence.transact(table, steps)?.is_empty() {
            return old.map_or(Ok(()), |old| old.delete(table));
        }
    }
}

/// Deletes the chunks that a crash left behind.
pub(super) fn sweep(table: &Table) -> Result<(), StoreError> {
    let limit = table.aws.clock().now().as_millisecond() - ABANDONED_AFTER.as_millis() as i64;
    let listed = table.query(LOOSE, "", None, 100)?.items;
    let abandoned = listed.iter().filter(|item| item.number(LOOSE_SINCE).is_some_and(|since| since < limit));
    abandoned.filter_map(Chunks::of).try_for_each(|chunks| chunks.delete(table))
}

fn damaged(table: &Table, record: &Item) -> StoreError {
    StoreError::Unreadable(format!(
        "a record in the partition `{}` of the DynamoDB table `{}` has lost its value. Restore the table to an earlier point in time",
        record.text("pk").unwrap_or_default(),
        table.name
    ))
}
