//! What a database must do to hold blocks.

use std::time::Duration;

use duebridge_engine::store::{Lease, StoreError};
use twox_hash::XxHash3_64;

use super::codec::Packing;
use super::value::Reference;

/// The last key of a shard's final block. UTF-8 has no such byte, so it is above every key.
pub const END: &[u8] = &[0xff];

/// How a medium wants its blocks.
#[derive(Debug, Clone, Copy)]
pub struct Layout {
    /// Part of the stored format, since it decides where a key is.
    pub shards: u8,
    pub packing: Packing,
    /// Whether a commit lands whole, whatever its size.
    pub is_atomic: bool,
}

impl Layout {
    /// The key's first part decides, without its last three bytes. So a thousand consecutive documents and their
    /// flags stay together, and a batch of them changes few blocks.
    pub(super) fn position<'a>(&self, key: &'a [u8]) -> Position<'a> {
        if self.shards == 1 {
            return Position { shard: 0, key };
        }
        let first_part = key.iter().position(u8::is_ascii_control).unwrap_or(key.len());
        let hash = XxHash3_64::oneshot(&key[..first_part.saturating_sub(3)]);
        Position { shard: (hash % u64::from(self.shards)) as u8, key }
    }
}

/// A place in a space. The key is UTF-8, and may be empty or end in NUL.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position<'a> {
    pub shard: u8,
    pub key: &'a [u8],
}

/// A block as a medium holds it.
#[derive(Debug, Clone)]
pub struct StoredBlock {
    pub shard: u8,
    /// A key, or [`END`].
    pub last: Vec<u8>,
    /// Its checksum, which also serves as its version. `None` if the block is [vacant](Self::vacant).
    pub digest: Option<u64>,
    pub data: Vec<u8>,
}

impl StoredBlock {
    /// What a medium gives when a shard has no block from some position on, and is therefore empty.
    pub fn vacant(shard: u8) -> Self {
        Self { shard, last: END.to_vec(), digest: None, data: Vec::new() }
    }
}

#[derive(Debug)]
pub struct NewBlock {
    pub digest: u64,
    /// How many records it holds.
    pub records: usize,
    pub data: Vec<u8>,
}

#[derive(Debug)]
pub struct BlockChange {
    pub shard: u8,
    pub last: Vec<u8>,
    /// The digest that the block must have, or `None` if it must be absent.
    pub expected: Option<u64>,
    /// `None` deletes it.
    pub new: Option<NewBlock>,
}

/// A change to a value that stands outside its block.
#[derive(Debug)]
pub struct ValueChange<'a> {
    pub key: &'a str,
    pub old: Option<Reference>,
    pub new: Option<(Reference, Vec<u8>)>,
}

/// Changes that land together or not at all.
#[derive(Debug)]
pub struct Edit<'a> {
    pub space: &'a str,
    pub blocks: Vec<BlockChange>,
    pub values: Vec<ValueChange<'a>>,
}

impl<'a> Edit<'a> {
    /// The most that [`Self::size`] gives, unless the medium is atomic. A transaction of DynamoDB has room for these
    /// and a fence.
    pub const LARGEST: usize = 99;

    pub(super) fn new(space: &'a str) -> Self {
        Self { space, blocks: Vec::new(), values: Vec::new() }
    }

    /// Counts the blocks, the old values and the new ones.
    pub fn size(&self) -> usize {
        self.blocks.len() + self.values.iter().map(ValueChange::size).sum::<usize>()
    }
}

impl ValueChange<'_> {
    pub(super) fn size(&self) -> usize {
        usize::from(self.old.is_some()) + usize::from(self.new.is_some())
    }
}

/// Blocks in the order of their last keys, large values by key, and leases.
///
/// A read sees every commit that has returned. An atomic medium answers each read from one snapshot, in full. Any
/// other may answer in part, and is then asked for the rest with a higher `round`.
pub trait Medium: Send + Sync {
    fn layout(&self) -> Layout;

    /// The home of each of these sorted positions, which is the first block whose last key is not below it. Other
    /// blocks may come too, in any order.
    fn homes(&self, space: &str, wanted: &[Position<'_>], round: u32)
    -> Result<Vec<StoredBlock>, StoreError>;

    /// For each start, its home and the blocks that follow it. There is no use for more once they reach `until`, or
    /// hold that many `records` beyond the home.
    fn onwards(
        &self,
        space: &str,
        starts: &[Position<'_>],
        until: &[u8],
        records: usize,
        round: u32,
    ) -> Result<Vec<Vec<StoredBlock>>, StoreError>;

    /// What is stored for each of these distinct keys. It may be newer than its reference, or gone.
    fn values(&self, space: &str, wanted: &[(&str, Reference)]) -> Result<Vec<Option<Vec<u8>>>, StoreError>;

    /// Applies edits that are independent of each other, and says whether every block was as expected. An edit for
    /// which one was not has no effect. A lost lease is an error even if there are no edits.
    fn commit(&self, lease: Option<&Lease>, edits: &[Edit<'_>]) -> Result<bool, StoreError>;

    /// Names the place that is damaged, and the remedy.
    fn damaged(&self) -> StoreError;

    /// This and the next three are those of [`Store`](duebridge_engine::store::Store).
    fn acquire(&self, lease: &Lease, ttl: Duration) -> Result<bool, StoreError>;
    fn take_over(&self, lease: &Lease, ttl: Duration) -> Result<bool, StoreError>;
    fn renew(&self, lease: &Lease, ttl: Duration) -> Result<(), StoreError>;
    fn release(&self, lease: &Lease) -> Result<(), StoreError>;
}

/// Counts the reads that have met a commit half-way. If that does not pass, something is missing for good.
#[derive(Default)]
pub(super) struct Patience(u64);

impl Patience {
    pub fn wait(&mut self, medium: &dyn Medium) -> Result<(), StoreError> {
        if self.0 == 20 {
            return Err(medium.damaged());
        }
        std::thread::sleep(Duration::from_millis(self.0.pow(2)));
        self.0 += 1;
        Ok(())
    }
}
