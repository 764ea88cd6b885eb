//! Turns changes of records into edits of blocks, each of which leaves a whole tiling.

use std::collections::VecDeque;

use super::block::{Block, Packer};
use super::codec::Codec;
use super::homes::Homes;
use super::medium::{BlockChange, END, Edit, Layout, NewBlock, Position, ValueChange};
use super::value::Value;
use crate::block::{Damaged, Entries, Entry, merged};

/// A value to put, or `None` to delete.
#[derive(Clone, Copy)]
pub(super) struct Change<'a> {
    pub shard: u8,
    pub key: &'a str,
    pub value: Option<&'a [u8]>,
}

impl<'a> Change<'a> {
    pub fn position(&self) -> Position<'a> {
        Position { shard: self.shard, key: self.key.as_bytes() }
    }
}

/// The edits for sorted changes, in waves. A wave lands after the one before it, and its edits are independent of
/// each other. `homes` covers each change, and the block that follows each one that becomes empty.
pub(super) fn plan<'a>(
    layout: Layout,
    space: &'a str,
    homes: &Homes<'_>,
    changes: &[Change<'a>],
) -> Result<Vec<Vec<Edit<'a>>>, Damaged> {
    let mut planner = Planner {
        packer: Packer::new(space, Codec::new(layout.packing)),
        largest_edit: if layout.is_atomic { usize::MAX } else { Edit::LARGEST },
        waves: Vec::new(),
        wave: 0,
        edit: Edit::new(space),
    };
    let mut runs = homes.runs(changes, Change::position).peekable();
    while let Some((home, changes)) = runs.next() {
        let mut block = home.ok_or(Damaged)?;
        let mut freed = planner.rewrite(block, None, changes)?;
        while let Some(after) = freed {
            block = homes.home(Position { shard: block.shard, key: &block.next_key() }).ok_or(Damaged)?;
            let changes = runs.next_if(|(home, _)| home.is_some_and(|home| std::ptr::eq(home, block)));
            freed = planner.rewrite(block, Some(after), changes.map_or(&[], |(_, changes)| changes))?;
        }
        planner.close_edit();
        planner.wave = 0;
    }
    Ok(planner.waves)
}

struct Planner<'a> {
    packer: Packer<'a>,
    largest_edit: usize,
    waves: Vec<Vec<Edit<'a>>>,
    /// The wave that the open edit belongs to.
    wave: usize,
    edit: Edit<'a>,
}

impl<'a> Planner<'a> {
    fn close_edit(&mut self) {
        if !self.edit.blocks.is_empty() {
            let next = Edit::new(self.edit.space);
            self.waves.resize_with(self.waves.len().max(self.wave + 1), Vec::new);
            self.waves[self.wave].push(std::mem::replace(&mut self.edit, next));
            self.wave += 1;
        }
    }

    /// Plans the changes to one block. `freed` is where it begins from now on, if the blocks before it have become
    /// empty. Gives the same for the next block, if this one has become empty too.
    fn rewrite(
        &mut self,
        block: &Block,
        freed: Option<Vec<u8>>,
        changes: &[Change<'a>],
    ) -> Result<Option<Vec<u8>>, Damaged> {
        let (plain, mut held) = (block.unpack(&mut self.packer.codec)?, Vec::new());
        let (entries, mut values) = match apply(&plain, changes, &mut self.packer.codec, &mut held)? {
            Some(changed) => changed,
            None if freed.is_some() => (Entries::plain(&plain).all()?, VecDeque::new()),
            None => return Ok(None),
        };
        let (mut after, mut rest) = (freed.unwrap_or_else(|| block.after.clone()), &entries[..]);
        let (shard, mut expected) = (block.shard, block.digest);
        loop {
            // A shard's final block stays for as long as any other does.
            let goes = rest.is_empty() && (block.last != END || after.is_empty());
            let new = (!goes).then(|| self.packer.first_block(&after, &block.last, rest, block.last != END));
            let taken = rest.split_off(..new.as_ref().map_or(0, |new| new.records)).ok_or(Damaged)?;
            let last = taken.last().filter(|_| !rest.is_empty()).map_or(&block.last[..], |entry| entry.0);
            let own_values = values.partition_point(|value| value.key.as_bytes() <= last);
            let size = 1 + values.range(..own_values).map(ValueChange::size).sum::<usize>();
            if self.edit.size() + size >= self.largest_edit {
                let remainder = self.remainder(&plain, &after, &block.last)?;
                let expected = expected.replace(remainder.digest);
                self.edit.blocks.push(BlockChange {
                    shard,
                    last: block.last.clone(),
                    expected,
                    new: Some(remainder),
                });
                self.close_edit();
            }
            self.edit.values.extend(values.drain(..own_values));
            let expected = expected.filter(|_| rest.is_empty());
            self.edit.blocks.push(BlockChange { shard, last: last.to_vec(), expected, new });
            if rest.is_empty() {
                return Ok((goes && block.last != END).then_some(after));
            }
            after = last.to_vec();
        }
    }

    /// The part of an old block that an edit has no room to change, as a block of its own.
    fn remainder(&mut self, plain: &[u8], after: &[u8], last: &[u8]) -> Result<NewBlock, Damaged> {
        let mut entries = Entries::plain(plain).all()?;
        entries.retain(|entry| entry.0 > after);
        Ok(self.packer.pack(after, last, &entries))
    }
}

type Changed<'b, 'a> = (Vec<Entry<'b>>, VecDeque<ValueChange<'a>>);

/// A block's records after the changes, and the changes to its values outside. `None` if all stays the same.
fn apply<'b, 'a: 'b>(
    plain: &'b [u8],
    changes: &[Change<'a>],
    codec: &mut Codec,
    held: &'b mut Vec<u8>,
) -> Result<Option<Changed<'b, 'a>>, Damaged> {
    held.reserve(
        changes.iter().filter_map(|change| change.value).map(|value| value.len().min(4000) + 1).sum(),
    );
    let (mut ranges, mut outside) = (Vec::with_capacity(changes.len()), VecDeque::new());
    for (index, change) in changes.iter().enumerate() {
        let start = held.len();
        outside
            .extend(change.value.and_then(|value| Value::hold(value, codec, held)).map(|new| (index, new)));
        ranges.push(change.value.map(|_| start..held.len()));
    }
    let held: &'b [u8] = held;
    let puts =
        changes.iter().zip(ranges).map(|(change, range)| (change.key, range.map(|range| &held[range])));
    let (puts, mut values): (Vec<_>, _) = (puts.collect(), VecDeque::new());
    let entries = merged(Some(Entries::plain(plain)), &puts, |index, before| {
        let new = outside.pop_front_if(|(at, _)| *at == index).map(|(_, new)| new);
        let old = match before.map(Value::of).transpose()? {
            Some(Value::Outside(old)) => Some(old),
            _ => None,
        };
        match (old, &new) {
            (None, None) => Ok(before != puts[index].1),
            (Some(old), Some((new, _))) if old.has_same_content(new) => Ok(false),
            _ => {
                values.push_back(ValueChange { key: changes[index].key, old, new });
                Ok(true)
            }
        }
    })?;
    Ok(entries.map(|entries| (entries, values)))
}
