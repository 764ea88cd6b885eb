//! The store on one DynamoDB table with the text keys `pk` and `sk`.
//!
//! | `pk` | `sk` | Holds |
//! |---|---|---|
//! | `format` | `format` | The layout's version and the number of shards |
//! | `r<shard>:<space>` | the key | A record. The shard is a hash of the key. |
//! | `lease`, `fence<lane>` | the lease's name | See [`lease`] |
//! | `chunk<n>:<id>`, `loose` | the id | See [`large`] |

mod large;
mod lease;
mod scan;
mod table;

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use duebridge_engine::store::{Group, Lease, Record, Store, StoreError, WriteBatch};
use twox_hash::XxHash3_64;

use self::large::{CHUNK_BYTES, CHUNKS_ID, VALUE};
use self::lease::Fence;
use self::table::{Attribute, Condition, ITEMS_PER_TRANSACTION, Item, KEYS_PER_READ, Operation, Step, Table};
use crate::Aws;

const FORMAT_VERSION: i64 = 1;
/// Calls in flight at once. Part of the format: a lease has this many fences.
const LANES: usize = 8;
/// Half of what a transaction may hold, since its request carries the values in Base64.
const BYTES_PER_TRANSACTION: usize = 2_000_000;

type Entry<'a> = (&'a str, Option<&'a [u8]>);

/// The [`Store`] on DynamoDB. A write is not atomic: it lands in transactions of up to 99 records.
pub(crate) struct DynamoStore {
    table: Table,
    shards: u64,
}

impl DynamoStore {
    /// Opens the table. One partition takes about 500 fenced writes a second, so each space is spread over
    /// `shards` of them; a table keeps the number that it was first opened with.
    pub fn open(aws: Aws, table: &str, shards: u8) -> Result<Self, StoreError> {
        let table = Table::new(aws, table);
        let address = Item::at("format", "format");
        let format = loop {
            if let Some(format) = table.get(&address)? {
                break format;
            }
            let format = address.clone().with("version", Attribute::number(FORMAT_VERSION));
            let format = format.with("shards", Attribute::number(shards.max(1).into()));
            if table
                .transact(&[Step(Operation::Put(format.clone()), vec![Condition::Lacks("pk")])])?
                .is_empty()
            {
                break format;
            }
        };
        match (format.number("version"), format.number("shards")) {
            (Some(FORMAT_VERSION), Some(shards @ 1..=255)) => {
                Ok(Self { table, shards: shards.unsigned_abs() })
            }
            _ => Err(StoreError::Unreadable(format!(
                "the DynamoDB table `{}` was written by a newer Duebridge. Deploy that version again",
                table.name
            ))),
        }
    }

    /// Deletes what a writer left behind when it crashed in the middle of a very large value.
    pub fn sweep(&self) -> Result<(), StoreError> {
        large::sweep(&self.table)
    }

    fn address(&self, space: &str, key: &str) -> Item {
        Item::at(&partition(XxHash3_64::oneshot(key.as_bytes()) % self.shards, space), key)
    }

    fn write_group(&self, lease: Option<&Lease>, group: &Group) -> Result<(), StoreError> {
        let entries = group.sorted();
        in_lanes(transactions(&entries), |lane, entries| {
            self.write_entries(Fence { lease, lane }, group.space(), entries)
        })?;
        Ok(())
    }

    fn write_entries(&self, fence: Fence<'_>, space: &str, entries: &[Entry<'_>]) -> Result<(), StoreError> {
        let (mut chunked, mut plain): (Vec<Entry<'_>>, Vec<Entry<'_>>) =
            entries.iter().partition(|(_, value)| value.is_some_and(|value| value.len() > CHUNK_BYTES));
        while !plain.is_empty() {
            // The condition finds an old value that is in chunks, without a read before every write.
            let step = |&(key, value): &Entry<'_>| {
                Step(change(self.address(space, key), value), vec![Condition::Lacks(CHUNKS_ID)])
            };
            let unmet = fence.transact(&self.table, plain.iter().map(step).collect())?;
            if unmet.is_empty() {
                break;
            }
            chunked.extend(unmet.into_iter().rev().map(|index| plain.remove(index)));
        }
        chunked
            .into_iter()
            .try_for_each(|(key, value)| large::replace(&self.table, fence, &self.address(space, key), value))
    }
}

impl Store for DynamoStore {
    fn get_many(
        &self,
        space: &str,
        keys: &[&str],
        found: &mut dyn FnMut(usize, &[u8]),
    ) -> Result<(), StoreError> {
        // DynamoDB refuses a call that names a key twice.
        let mut positions: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
        for (index, key) in keys.iter().enumerate() {
            positions.entry(key).or_default().push(index);
        }
        let distinct: Vec<&str> = positions.keys().copied().collect();
        for round in distinct.chunks(KEYS_PER_READ * LANES) {
            let batches = in_lanes(round.chunks(KEYS_PER_READ).collect(), |_, keys| {
                let addresses: Vec<Item> = keys.iter().map(|key| self.address(space, key)).collect();
                Ok(self.table.get_batch(&addresses)?)
            })?;
            for item in batches.into_iter().flatten() {
                let Some(indexes) = positions.get(item.key()) else { continue };
                if let Some(value) = large::value_of(&self.table, item)? {
                    indexes.iter().for_each(|&index| found(index, &value));
                }
            }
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
        let partitions = (0..self.shards).map(|shard| partition(shard, space)).collect();
        scan::scan(&self.table, partitions, prefix, after, limit)
    }

    fn write(&self, lease: Option<&Lease>, changes: &WriteBatch) -> Result<(), StoreError> {
        changes.groups().try_for_each(|group| self.write_group(lease, group))
    }

    fn swap(
        &self,
        space: &str,
        key: &str,
        expected: Option<&[u8]>,
        new: Option<&[u8]>,
    ) -> Result<bool, StoreError> {
        let holds = match expected {
            Some(value) => Condition::Equals(VALUE, Attribute::bytes(value)),
            None => Condition::Lacks("pk"),
        };
        Ok(self.table.transact(&[Step(change(self.address(space, key), new), vec![holds])])?.is_empty())
    }

    fn is_atomic(&self) -> bool {
        false
    }

    fn acquire(&self, lease: &Lease, ttl: Duration) -> Result<bool, StoreError> {
        lease::acquire(&self.table, lease, ttl)
    }

    fn renew(&self, lease: &Lease, ttl: Duration) -> Result<(), StoreError> {
        lease::renew(&self.table, lease, ttl)
    }

    fn release(&self, lease: &Lease) -> Result<(), StoreError> {
        lease::release(&self.table, lease)
    }
}

fn partition(shard: u64, space: &str) -> String {
    format!("r{shard}:{space}")
}

fn change(address: Item, value: Option<&[u8]>) -> Operation {
    match value {
        Some(value) => Operation::Put(address.with(VALUE, Attribute::bytes(value))),
        None => Operation::Delete(address),
    }
}

/// Cuts entries into runs that fit one transaction, beside its fence.
fn transactions<'a>(entries: &'a [Entry<'a>]) -> Vec<&'a [Entry<'a>]> {
    let mut runs = Vec::new();
    let (mut start, mut bytes) = (0, 0);
    for (index, (_, value)) in entries.iter().enumerate() {
        let size = value.map_or(0, <[u8]>::len).min(CHUNK_BYTES);
        if index - start == ITEMS_PER_TRANSACTION - 1 || bytes + size > BYTES_PER_TRANSACTION {
            runs.push(&entries[start..index]);
            (start, bytes) = (index, 0);
        }
        bytes += size;
    }
    runs.push(&entries[start..]);
    runs
}

/// Does the jobs on up to [`LANES`] threads, and gives the results in any order. After a failure no further
/// job starts, and it returns only when none is in flight.
fn in_lanes<J: Send, R: Send>(
    jobs: Vec<J>,
    work: impl Fn(usize, J) -> Result<R, StoreError> + Sync,
) -> Result<Vec<R>, StoreError> {
    let lanes = jobs.len().min(LANES);
    let queue = Mutex::new(jobs.into_iter());
    let waiting = || queue.lock().unwrap_or_else(PoisonError::into_inner);
    let lane = |lane| -> Result<Vec<R>, StoreError> {
        let results: Result<_, _> =
            std::iter::from_fn(|| waiting().next()).map(|job| work(lane, job)).collect();
        results.inspect_err(|_| waiting().by_ref().for_each(drop))
    };
    std::thread::scope(|scope| {
        let others: Vec<_> = (1..lanes).map(|number| scope.spawn(move || lane(number))).collect();
        let mut results = lane(0)?;
        for other in others {
            results.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        Ok(results)
    })
}
