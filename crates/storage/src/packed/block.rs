//! A block with its range of keys.
//!
//! Its data is the key after which it begins, the number of its records, and the compressed records.

use twox_hash::XxHash3_64;

use super::codec::Codec;
use super::medium::{NewBlock, StoredBlock};
use super::value::Value;
use crate::block::{Damaged, Entry, packed_size, push_entry, push_length, take_length};

/// The most values outside that one block refers to, so that an edit has room for all its old and new ones.
const MOST_REFERENCES: usize = 32;
/// How full a new block is made, in percent. The rest lets its records grow without a split.
const FILL: usize = 96;
/// How often a block that fits is tried again with more records.
const GROWTH_TRIALS: usize = 2;

pub(super) struct Block {
    pub shard: u8,
    /// Empty for a shard's first block.
    pub after: Vec<u8>,
    pub last: Vec<u8>,
    pub digest: Option<u64>,
    pub records: usize,
    compressed: Vec<u8>,
}

impl Block {
    pub fn open(
        space: &str,
        StoredBlock { shard, last, digest, data }: StoredBlock,
    ) -> Result<Self, Damaged> {
        if digest.is_none() {
            return Ok(Self { shard, after: Vec::new(), last, digest, records: 0, compressed: Vec::new() });
        } else if digest != Some(digest_of(space, &last, &data)) {
            return Err(Damaged);
        }
        let mut rest = &data[..];
        let length = take_length(&mut rest)?;
        let after = rest.split_off(..length).ok_or(Damaged)?.to_vec();
        let records = take_length(&mut rest)?;
        Ok(Self { shard, after, last, digest, records, compressed: rest.to_vec() })
    }

    pub fn covers(&self, key: &[u8]) -> bool {
        (self.after.is_empty() || *self.after < *key) && *key <= *self.last
    }

    /// The lowest key that the next block covers.
    pub fn next_key(&self) -> Vec<u8> {
        [&self.last[..], &[0]].concat()
    }

    /// For [`Entries::plain`](crate::block::Entries::plain).
    pub fn unpack(&self, codec: &mut Codec) -> Result<Vec<u8>, Damaged> {
        if self.records == 0 { Ok(Vec::new()) } else { codec.decompress(&self.compressed) }
    }
}

fn digest_of(space: &str, last: &[u8], data: &[u8]) -> u64 {
    let seeded = |seed, bytes| XxHash3_64::oneshot_with_seed(seed, bytes);
    [space.as_bytes(), last, data].into_iter().fold(0, seeded)
}

/// Makes the blocks of one space.
pub(super) struct Packer<'a> {
    space: &'a str,
    pub codec: Codec,
    /// The weight of records that is expected to fill a block, going by how the last ones compressed.
    full_weight: usize,
    plain: Vec<u8>,
}

impl<'a> Packer<'a> {
    pub fn new(space: &'a str, codec: Codec) -> Self {
        Self { space, full_weight: codec.packing.capacity(), codec, plain: Vec::new() }
    }

    /// One block, of whatever size.
    pub fn pack(&mut self, after: &[u8], last: &[u8], entries: &[Entry<'_>]) -> NewBlock {
        self.plain.clear();
        entries.iter().for_each(|entry| push_entry(&mut self.plain, entry));
        let mut data = Vec::new();
        push_length(&mut data, after.len());
        data.extend_from_slice(after);
        push_length(&mut data, entries.len());
        self.codec.compress(&self.plain, &mut data);
        NewBlock { digest: digest_of(self.space, last, &data), records: entries.len(), data }
    }

    /// The first of the blocks that these records make. It ends at `last` if it holds them all, and otherwise at its
    /// own last record. With `even`, two blocks' worth is halved, since a full block would split at its next insert.
    pub fn first_block(&mut self, after: &[u8], last: &[u8], entries: &[Entry<'_>], even: bool) -> NewBlock {
        let (capacity, room) = (self.codec.packing.capacity(), self.codec.packing.room());
        if self.fitting(entries, capacity.min(2 * self.full_weight)).0 == entries.len() {
            let (block, size) = self.trial(after, last, entries);
            if size <= room || entries.len() <= 1 {
                return block;
            }
        }
        let (count, weight) = self.fitting(entries, 2 * self.full_weight);
        let most = if even && count == entries.len() { weight.div_ceil(2) } else { capacity };
        let (mut best, mut too_many, mut growths) = (None::<NewBlock>, entries.len(), 0..GROWTH_TRIALS);
        loop {
            let count = self.fitting(entries, self.full_weight.min(most)).0.min(too_many - 1).max(1);
            if let Some(best) = best.take_if(|best| count <= best.records || growths.next().is_none()) {
                return best;
            }
            match self.trial(after, entries[count - 1].0, &entries[..count]) {
                (block, size) if size <= room || count == 1 => best = Some(block),
                _ => too_many = count,
            }
        }
    }

    /// Gives a block and its billed size, and learns from it.
    fn trial(&mut self, after: &[u8], last: &[u8], entries: &[Entry<'_>]) -> (NewBlock, usize) {
        let (block, packing) = (self.pack(after, last, entries), self.codec.packing);
        let size = block.data.len() + self.space.len() + last.len();
        if size > packing.room() / 2 || block.records > 1 {
            let weight = self.fitting(entries, usize::MAX).1;
            self.full_weight = (weight * packing.room() * FILL / 100 / size).min(packing.capacity());
        }
        (block, size)
    }

    /// How many of the first records weigh no more than `most`, and their weight. The first always counts.
    fn fitting(&self, entries: &[Entry<'_>], most: usize) -> (usize, usize) {
        let reference = self.codec.packing.capacity() / MOST_REFERENCES;
        let mut total = 0;
        for (count, entry) in entries.iter().enumerate() {
            let weight = packed_size(entry).max(if Value::is_outside(entry.1) { reference } else { 0 });
            if count > 0 && total + weight > most {
                return (count, total);
            }
            total += weight;
        }
        (entries.len(), total)
    }
}
