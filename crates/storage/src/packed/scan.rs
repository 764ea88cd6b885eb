//! Reads a space in key order, across its shards.

use std::collections::VecDeque;

use duebridge_engine::store::StoreError;

use super::block::Block;
use super::codec::Codec;
use super::medium::{Medium, Patience, Position, StoredBlock};
use crate::block::{Damaged, Entries};

/// A key, and its value as the block holds it.
pub(super) type Held = (Vec<u8>, Vec<u8>);

struct Cursor {
    shard: u8,
    /// Where the next block must begin. `None` at the end.
    from: Option<Vec<u8>>,
    read: VecDeque<Held>,
    round: u32,
}

/// The first `limit` records from one key up to, but without, the other.
pub(super) fn scan(
    medium: &dyn Medium,
    space: &str,
    (from, until): (&[u8], &[u8]),
    limit: usize,
) -> Result<Vec<Held>, StoreError> {
    let (layout, from) = (medium.layout(), Some(from.to_vec()).filter(|_| from < until));
    let cursor = |shard| Cursor { shard, from: from.clone(), read: VecDeque::new(), round: 0 };
    let mut cursors: Vec<Cursor> = (0..layout.shards).map(cursor).collect();
    let (mut codec, mut patience, mut records) =
        (Codec::new(layout.packing), Patience::default(), Vec::new());
    while records.len() < limit {
        let mut drained: Vec<_> =
            cursors.iter_mut().filter(|it| it.read.is_empty() && it.from.is_some()).collect();
        let Some(round) = drained.iter().map(|cursor| cursor.round).max() else {
            let waiting = cursors.iter_mut().map(|cursor| &mut cursor.read).filter(|read| !read.is_empty());
            let first = waiting.min_by(|one, other| one[0].0.cmp(&other[0].0));
            let Some(record) = first.and_then(VecDeque::pop_front) else { break };
            records.push(record);
            continue;
        };
        let (starts, wanted): (Vec<_>, _) =
            (drained.iter().filter_map(|cursor| cursor.start()).collect(), limit - records.len());
        let mut has_moved = false;
        for (blocks, cursor) in
            medium.onwards(space, &starts, until, wanted, round)?.into_iter().zip(&mut drained)
        {
            has_moved |=
                cursor.fill(space, blocks, until, wanted, &mut codec).map_err(|_| medium.damaged())?;
        }
        match has_moved {
            true => patience = Patience::default(),
            false => patience.wait(medium)?,
        }
    }
    Ok(records)
}

impl Cursor {
    fn start(&self) -> Option<Position<'_>> {
        Some(Position { shard: self.shard, key: self.from.as_ref()? })
    }

    /// Takes blocks for as long as they leave no gap, and says whether it took any.
    fn fill(
        &mut self,
        space: &str,
        blocks: Vec<StoredBlock>,
        until: &[u8],
        wanted: usize,
        codec: &mut Codec,
    ) -> Result<bool, Damaged> {
        let mut has_moved = false;
        for stored in blocks {
            let block = Block::open(space, stored)?;
            let Some(from) = self.from.as_deref().filter(|from| block.covers(from)) else { break };
            let plain = block.unpack(codec)?;
            let mut entries = Entries::plain(&plain);
            while self.read.len() < wanted
                && let Some((key, value)) = entries.next()?.filter(|(key, _)| *key < until)
            {
                self.read.extend((key >= from).then(|| (key.to_vec(), value.to_vec())));
            }
            self.from = (*block.last < *until && self.read.len() < wanted).then(|| block.next_key());
            has_moved = true;
        }
        self.round += 1;
        Ok(has_moved)
    }
}
