//! Blocks as items. Each shard of a space is a partition key, in which a query finds the home of a key.

use std::sync::Arc;
use std::time::Duration;

use duebridge_engine::store::{Lease, StoreError};
use duebridge_storage::packed::{
    BlockChange, END, Edit, Layout, Medium, Packing, Position, Reference, StoredBlock,
};

use super::chunks::{self, VALUE};
use super::lanes::{LANES, in_lanes};
use super::lease::{self, Fence};
use super::table::{Attribute, Condition, ITEMS_PER_TRANSACTION, Item, Keys, Operation, Step, Table};
use super::values;

const DIGEST: &str = "d";
/// The sort key of a shard's final block.
const FINAL: &str = "z";
/// A query is billed for at least this many.
const BLOCKS_PER_READ_UNIT: usize = 4;
/// About what a reply's megabyte holds.
const MOST_BLOCKS_PER_QUERY: usize = 1024;

/// The [`Medium`] on DynamoDB.
pub(crate) struct Blocks {
    pub(super) table: Arc<Table>,
    pub(super) shards: u8,
}

impl Blocks {
    /// Deletes what a writer left behind when it crashed in the middle of a long value.
    pub fn sweep(&self) -> Result<(), StoreError> {
        chunks::sweep(&self.table)
    }

    fn blocks_from(
        &self,
        space: &str,
        start: &Position<'_>,
        limit: usize,
    ) -> Result<Vec<StoredBlock>, StoreError> {
        let page =
            self.table.query(&partition(space, start.shard), Keys::From(&sort_key(start.key)), limit)?;
        if page.items.is_empty() && page.last.is_none() {
            return Ok(vec![StoredBlock::vacant(start.shard)]);
        }
        let block = |item: &Item| {
            let last = item.key().strip_prefix('k').map_or(END, str::as_bytes).to_vec();
            let digest = Some(u64::from_le_bytes(item.bytes(DIGEST)?.try_into().ok()?));
            Some(StoredBlock { shard: start.shard, last, digest, data: item.bytes(VALUE)? })
        };
        page.items.iter().map(|item| block(item).ok_or_else(|| self.damaged())).collect()
    }

    /// One transaction. A block takes at most a few KB and a value eight, so it stays far below the limit of 4 MB.
    fn transact(&self, fence: Fence<'_>, edits: &[Edit<'_>]) -> Result<bool, StoreError> {
        let (table, mut steps) = (&*self.table, Vec::new());
        let changes = || edits.iter().flat_map(|edit| &edit.values);
        changes()
            .filter_map(values::new_chunks)
            .try_for_each(|(chunks, value)| chunks.create(table, value))?;
        for Edit { space, blocks, values } in edits {
            steps.extend(blocks.iter().map(|change| block_step(space, change)));
            let operations = values.iter().flat_map(|change| values::operations(table, space, change));
            steps.extend(operations.map(|operation| Step(operation, Vec::new())));
        }
        let has_landed = fence.transact(table, steps)?.is_empty();
        // New chunks that were not needed stay loose, and are swept later.
        if has_landed {
            changes().filter_map(values::old_chunks).try_for_each(|chunks| chunks.delete(table))?;
        }
        Ok(has_landed)
    }
}

impl Medium for Blocks {
    fn layout(&self) -> Layout {
        Layout { shards: self.shards, packing: Packing::Tight, is_atomic: false }
    }

    /// Keys may lie in one block or in thousands. So each round asks for more of them, evenly spread.
    fn homes(
        &self,
        space: &str,
        wanted: &[Position<'_>],
        round: u32,
    ) -> Result<Vec<StoredBlock>, StoreError> {
        let shards = wanted.chunk_by(|one, other| one.shard == other.shard);
        let per_shard = (LANES / shards.clone().count().max(1)).clamp(1, 2) << round.min(16);
        let starts = shards.flat_map(|keys| keys.iter().step_by(keys.len().div_ceil(per_shard))).collect();
        Ok(in_lanes(starts, |_, start| self.blocks_from(space, start, BLOCKS_PER_READ_UNIT))?.concat())
    }

    /// Most shards give few of the records, or none. So each is asked for little at first.
    fn onwards(
        &self,
        space: &str,
        starts: &[Position<'_>],
        _: &[u8],
        records: usize,
        round: u32,
    ) -> Result<Vec<Vec<StoredBlock>>, StoreError> {
        let limit = (BLOCKS_PER_READ_UNIT << round.min(16))
            .min(records)
            .clamp(BLOCKS_PER_READ_UNIT, MOST_BLOCKS_PER_QUERY);
        in_lanes(starts.iter().collect(), |_, start| self.blocks_from(space, start, limit))
    }

    fn values(&self, space: &str, wanted: &[(&str, Reference)]) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        values::read(&self.table, space, wanted)
    }

    fn commit(&self, lease: Option<&Lease>, edits: &[Edit<'_>]) -> Result<bool, StoreError> {
        if edits.is_empty() {
            return lease.map_or(Ok(()), |lease| lease::check(&self.table, lease)).map(|()| true);
        }
        let landed =
            in_lanes(transactions(edits), |lane, edits| self.transact(Fence { lease, lane }, edits))?;
        Ok(!landed.contains(&false))
    }

    fn damaged(&self) -> StoreError {
        self.table.damaged()
    }

    fn acquire(&self, lease: &Lease, ttl: Duration) -> Result<bool, StoreError> {
        lease::acquire(&self.table, lease, ttl)
    }

    fn take_over(&self, lease: &Lease, ttl: Duration) -> Result<bool, StoreError> {
        lease::take_over(&self.table, lease, ttl)
    }

    fn renew(&self, lease: &Lease, ttl: Duration) -> Result<(), StoreError> {
        lease::renew(&self.table, lease, ttl)
    }

    fn release(&self, lease: &Lease) -> Result<(), StoreError> {
        lease::release(&self.table, lease)
    }
}

fn partition(space: &str, shard: u8) -> String {
    format!("b{shard}:{space}")
}

fn sort_key(key: &[u8]) -> String {
    str::from_utf8(key).map_or_else(|_| FINAL.to_owned(), |key| format!("k{key}"))
}

fn block_step(space: &str, change: &BlockChange) -> Step {
    let address = Item::at(&partition(space, change.shard), &sort_key(&change.last));
    let digest = |digest: u64| Attribute::bytes(&digest.to_le_bytes());
    let operation = match &change.new {
        Some(new) => {
            Operation::Put(address.with(DIGEST, digest(new.digest)).with(VALUE, Attribute::bytes(&new.data)))
        }
        None => Operation::Delete(address),
    };
    Step(
        operation,
        vec![change.expected.map_or(Condition::Lacks("pk"), |old| Condition::Equals(DIGEST, digest(old)))],
    )
}

/// Cuts edits into runs that fit one transaction, beside its fence.
fn transactions<'a, 'b>(edits: &'a [Edit<'b>]) -> Vec<&'a [Edit<'b>]> {
    let (mut runs, mut start, mut size) = (Vec::new(), 0, 0);
    for (index, edit) in edits.iter().enumerate() {
        if size + edit.size() >= ITEMS_PER_TRANSACTION {
            runs.push(&edits[start..index]);
            (start, size) = (index, 0);
        }
        size += edit.size();
    }
    runs.push(&edits[start..]);
    runs
}
