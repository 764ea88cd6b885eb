//! The records of format 1: an item each, in the shard that a hash of the key names.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use duebridge_engine::store::{Record, StoreError};
use duebridge_storage::packed::Unpacked;
use twox_hash::XxHash3_64;

use super::chunks::{Chunks, VALUE};
use super::lanes::in_lanes;
use super::table::{ITEMS_PER_BATCH, Item, KEYS_PER_READ, Keys, Operation, Table};

/// Asked for beyond a partition's even share, so that one round is usually enough.
const SPARE: usize = 16;
const MOST_PER_QUERY: usize = 10_000;
/// A partition takes this many in a second.
const DELETES_PER_STEP: usize = 1000;

pub(super) struct Format1 {
    pub table: Arc<Table>,
    pub shards: u8,
}

/// How far a scan has come in one partition.
struct Cursor {
    partition: String,
    read: VecDeque<Item>,
    after: Option<String>,
    at_end: bool,
}

impl Format1 {
    fn partitions(&self, space: &str) -> Vec<String> {
        (0..self.shards).map(|shard| format!("r{shard}:{space}")).collect()
    }

    fn value(&self, record: &Item) -> Result<Vec<u8>, StoreError> {
        let value = Chunks::named_by(record)
            .map_or_else(|| Ok(record.bytes(VALUE)), |chunks| chunks.read(&self.table));
        value?.ok_or_else(|| self.table.damaged())
    }
}

impl Unpacked for Format1 {
    fn get_many(
        &self,
        space: &str,
        keys: &[&str],
        found: &mut dyn FnMut(usize, &[u8]),
    ) -> Result<(), StoreError> {
        // DynamoDB refuses a call that names a key twice.
        let mut positions: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
        keys.iter().enumerate().for_each(|(index, key)| positions.entry(key).or_default().push(index));
        let partitions = self.partitions(space);
        let shard = |key: &str| (XxHash3_64::oneshot(key.as_bytes()) % u64::from(self.shards)) as usize;
        let addresses: Vec<Item> =
            positions.keys().map(|key| Item::at(&partitions[shard(key)], key)).collect();
        let batches = in_lanes(addresses.chunks(KEYS_PER_READ).collect(), |_, batch| {
            Ok(self.table.get_batch(batch)?)
        })?;
        for item in batches.iter().flatten() {
            let value = self.value(item)?;
            positions.get(item.key()).into_iter().flatten().for_each(|&index| found(index, &value));
        }
        Ok(())
    }

    fn scan(
        &self,
        space: &str,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Record>, StoreError> {
        // DynamoDB refuses to start outside the range that it is asked for.
        let after = match after {
            Some(after) if after.is_empty() || after < prefix => None,
            Some(after) if !after.starts_with(prefix) => return Ok(Vec::new()),
            within => within.map(str::to_owned),
        };
        let cursor =
            |partition| Cursor { partition, read: VecDeque::new(), after: after.clone(), at_end: false };
        let mut cursors: Vec<Cursor> = self.partitions(space).into_iter().map(cursor).collect();
        let mut records = Vec::new();
        while records.len() < limit {
            let wanted = limit - records.len();
            let share = (wanted / cursors.len()).saturating_add(SPARE).min(wanted).min(MOST_PER_QUERY);
            let drained =
                cursors.iter_mut().filter(|cursor| cursor.read.is_empty() && !cursor.at_end).collect();
            in_lanes(drained, |_, cursor| cursor.fill(&self.table, prefix, share))?;
            let waiting = cursors.iter_mut().map(|cursor| &mut cursor.read).filter(|read| !read.is_empty());
            let first = waiting.min_by(|one, other| one[0].key().cmp(other[0].key()));
            let Some(item) = first.and_then(VecDeque::pop_front) else { break };
            records.push((item.key().to_owned(), self.value(&item)?));
        }
        Ok(records)
    }

    /// Only a scan of the whole table finds them. The position is an item's two keys, with NUL between them.
    fn spaces(&self, position: Option<&str>) -> Result<(Vec<String>, Option<String>), StoreError> {
        let start = position.and_then(|position| position.split_once('\0')).map(|(pk, sk)| Item::at(pk, sk));
        let page = self.table.scan_keys(start)?;
        let spaces =
            page.items.iter().filter_map(|item| Some(item.partition().strip_prefix('r')?.split_once(':')?.1));
        let spaces = spaces.collect::<BTreeSet<_>>().into_iter().map(str::to_owned).collect();
        Ok((spaces, page.last.map(|last| format!("{}\0{}", last.partition(), last.key()))))
    }

    fn delete_some(&self, space: &str) -> Result<bool, StoreError> {
        let pages = in_lanes(self.partitions(space), |_, partition| {
            Ok(self.table.query(&partition, Keys::StartingWith("", None), DELETES_PER_STEP)?)
        })?;
        // Batch by batch across the partitions, so that all of them work at once.
        let mut batches: Vec<_> =
            pages.iter().flat_map(|page| page.items.chunks(ITEMS_PER_BATCH).enumerate()).collect();
        batches.sort_by_key(|(place, _)| *place);
        in_lanes(batches, |_, (_, records)| {
            records.iter().filter_map(Chunks::named_by).try_for_each(|chunks| chunks.delete(&self.table))?;
            Ok(self.table.write_batches(records.iter().map(|record| Operation::Delete(record.address())))?)
        })?;
        Ok(pages.iter().all(|page| page.last.is_none()))
    }
}

impl Cursor {
    fn fill(&mut self, table: &Table, prefix: &str, limit: usize) -> Result<(), StoreError> {
        while self.read.is_empty() && !self.at_end {
            let page =
                table.query(&self.partition, Keys::StartingWith(prefix, self.after.as_deref()), limit)?;
            self.after = page.last.map(|last| last.key().to_owned());
            self.at_end = self.after.is_none();
            self.read = page.items.into();
        }
        Ok(())
    }
}
