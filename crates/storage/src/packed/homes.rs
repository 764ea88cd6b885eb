//! Finds the blocks that keys belong to.

use std::collections::BTreeMap;

use duebridge_engine::store::StoreError;

use super::block::Block;
use super::medium::{Medium, Patience, Position};

/// Blocks of one space that do not overlap, although they may have been read at different times.
pub(super) struct Homes<'a> {
    medium: &'a dyn Medium,
    space: &'a str,
    /// By shard and last key.
    blocks: BTreeMap<(u8, Vec<u8>), Block>,
}

impl<'a> Homes<'a> {
    pub fn new(medium: &'a dyn Medium, space: &'a str) -> Self {
        Self { medium, space, blocks: BTreeMap::new() }
    }

    /// Reads until each of these sorted positions has its home.
    pub fn cover(&mut self, wanted: &[Position<'_>]) -> Result<(), StoreError> {
        let (mut patience, mut before, mut round) = (Patience::default(), usize::MAX, 0);
        loop {
            let homeless = self.runs(wanted, |position| *position).filter(|(home, _)| home.is_none());
            let homeless: Vec<_> = homeless.flat_map(|(_, run)| run).copied().collect();
            if homeless.is_empty() {
                return Ok(());
            } else if homeless.len() >= before {
                patience.wait(self.medium)?;
            }
            for stored in self.medium.homes(self.space, &homeless, round)? {
                self.insert(Block::open(self.space, stored).map_err(|_| self.medium.damaged())?);
            }
            (before, round) = (homeless.len(), round + 1);
        }
    }

    /// Drops the blocks that the new one overlaps, since one of the two is out of date.
    fn insert(&mut self, block: Block) {
        let overlaps = |other: &Block| other.shard == block.shard && other.after < block.last;
        let later = self.blocks.range((block.shard, [&block.after[..], &[0]].concat())..);
        let outdated: Vec<_> =
            later.take_while(|(_, other)| overlaps(other)).map(|(at, _)| at.clone()).collect();
        outdated.iter().for_each(|at| drop(self.blocks.remove(at)));
        self.blocks.insert((block.shard, block.last.clone()), block);
    }

    /// The first block that ends at the position or behind it.
    fn first_from(&self, Position { shard, key }: Position<'_>) -> Option<&Block> {
        let first = self.blocks.range((shard, key.to_vec())..).next();
        first.map(|(_, block)| block).filter(|block| block.shard == shard)
    }

    pub fn home(&self, position: Position<'_>) -> Option<&Block> {
        self.first_from(position).filter(|block| block.covers(position.key))
    }

    /// Cuts sorted items into runs that have the same home, or none so far.
    pub fn runs<'i, 'k, T>(
        &self,
        mut items: &'i [T],
        position: impl Fn(&T) -> Position<'k>,
    ) -> impl Iterator<Item = (Option<&Block>, &'i [T])> {
        std::iter::from_fn(move || {
            let first = position(items.first()?);
            let next = self.first_from(first);
            let home = next.filter(|block| block.covers(first.key));
            let end = home.map(|home| &home.last).or(next.map(|next| &next.after));
            let belongs =
                |it: Position<'_>| it.shard == first.shard && end.is_none_or(|end| *it.key <= **end);
            let count = items.iter().take_while(|item| belongs(position(item))).count();
            Some((home, items.split_off(..count)?))
        })
    }
}
