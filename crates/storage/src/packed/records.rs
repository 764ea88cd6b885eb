//! Records, read from and written to a medium's blocks.

use std::collections::BTreeMap;
use std::sync::{PoisonError, RwLock};
use std::time::Duration;

use duebridge_engine::store::{Group, Lease, Record, StoreError, WriteBatch};

use super::codec::Codec;
use super::homes::Homes;
use super::medium::{END, Edit, Medium, Patience, Position};
use super::plan::{Change, plan};
use super::scan::scan;
use super::value::{Reference, Value};
use crate::block::{Damaged, Entries};
use crate::key_range;

/// How often a write begins again because another has changed one of its blocks.
const ATTEMPTS: u64 = 100;

pub(super) struct Records<M> {
    pub medium: M,
    /// A write that has lost against another takes this for itself, so that no thread of this process starves it.
    turn: RwLock<()>,
}

/// The values that a read has found, unless one that stands outside was replaced after its block had been read.
type Values = Result<Vec<Vec<u8>>, Reference>;

impl<M: Medium> Records<M> {
    pub fn new(medium: M) -> Self {
        Self { medium, turn: RwLock::default() }
    }

    pub fn get_many(
        &self,
        space: &str,
        keys: &[&str],
        found: &mut dyn FnMut(usize, &[u8]),
    ) -> Result<(), StoreError> {
        let layout = self.medium.layout();
        let mut askers: Vec<_> = keys.iter().map(|key| layout.position(key.as_bytes())).zip(0..).collect();
        askers.sort_unstable();
        let askers: Vec<_> = askers.chunk_by(|one, other| one.0 == other.0).collect();
        let wanted: Vec<_> = askers.iter().map(|same| same[0].0).collect();
        let (places, values) = self.until_settled(|| {
            let mut homes = Homes::new(&self.medium, space);
            homes.cover(&wanted)?;
            let (places, held) = self.look_up(&homes, &wanted).map_err(|_| self.medium.damaged())?;
            let key = |index: usize| keys[askers[places[index]][0].1];
            Ok(self.resolve(space, held, &key)?.map(|values| (places, values)))
        })?;
        for (place, value) in places.into_iter().zip(values) {
            askers[place].iter().for_each(|&(_, index)| found(index, &value));
        }
        Ok(())
    }

    pub fn get(&self, space: &str, key: &str) -> Result<Option<Vec<u8>>, StoreError> {
        let mut value = None;
        self.get_many(space, &[key], &mut |_, bytes| value = Some(bytes.to_vec())).map(|()| value)
    }

    pub fn scan(
        &self,
        space: &str,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Record>, StoreError> {
        let (from, until) = key_range(prefix, after);
        self.until_settled(|| {
            let (keys, held): (Vec<_>, _) =
                scan(&self.medium, space, (&from, &until), limit)?.into_iter().unzip();
            let keys: Result<Vec<_>, _> = keys.into_iter().map(String::from_utf8).collect();
            let keys = keys.map_err(|_| self.medium.damaged())?;
            let values = self.resolve(space, held, &|index| keys[index].as_str())?;
            Ok(values.map(|values| keys.into_iter().zip(values).collect()))
        })
    }

    pub fn write(&self, lease: Option<&Lease>, changes: &WriteBatch) -> Result<(), StoreError> {
        let groups: Vec<&Group> = changes.groups().collect();
        let together = if self.medium.layout().is_atomic { groups.len().max(1) } else { 1 };
        let mut is_fenced = false;
        for groups in groups.chunks(together) {
            let spaces = self.by_space(groups);
            self.until_landed(|| {
                let mut waves: Vec<Vec<Edit<'_>>> = Vec::new();
                for (space, changes) in &spaces {
                    let own = self.plan(space, &self.homes(space, changes)?, changes)?;
                    waves.resize_with(waves.len().max(own.len()), Vec::new);
                    waves.iter_mut().zip(own).for_each(|(wave, own)| wave.extend(own));
                }
                is_fenced |= !waves.is_empty();
                Ok(self.commit(lease, &waves)?.then_some(()))
            })?;
        }
        // A writer learns that its lease is lost even if it had nothing new to write.
        if lease.is_some() && !is_fenced {
            self.medium.commit(lease, &[])?;
        }
        Ok(())
    }

    pub fn swap(
        &self,
        space: &str,
        key: &str,
        expected: Option<&[u8]>,
        new: Option<&[u8]>,
    ) -> Result<bool, StoreError> {
        let position = self.medium.layout().position(key.as_bytes());
        let change = [Change { shard: position.shard, key, value: new }];
        self.until_landed(|| {
            let (homes, mut stored) = self.until_settled(|| {
                let homes = self.homes(space, &change)?;
                let (_, held) = self.look_up(&homes, &[position]).map_err(|_| self.medium.damaged())?;
                Ok(self.resolve(space, held, &|_| key)?.map(|values| (homes, values)))
            })?;
            if stored.pop().as_deref() != expected {
                return Ok(Some(false));
            }
            Ok(self.commit(None, &self.plan(space, &homes, &change)?)?.then_some(true))
        })
    }

    /// The places among `wanted` that have a record, and what the blocks hold for them.
    fn look_up(
        &self,
        homes: &Homes<'_>,
        wanted: &[Position<'_>],
    ) -> Result<(Vec<usize>, Vec<Vec<u8>>), Damaged> {
        let mut codec = Codec::new(self.medium.layout().packing);
        let (mut places, mut held, mut place) = (Vec::new(), Vec::new(), 0);
        for (home, run) in homes.runs(wanted, |position| *position) {
            let plain = home.ok_or(Damaged)?.unpack(&mut codec)?;
            let keys = run.iter().map(|position| position.key);
            Entries::plain(&plain).find(keys, |index, value| {
                places.push(place + index);
                held.push(value.to_vec());
            })?;
            place += run.len();
        }
        Ok((places, held))
    }

    /// From what blocks hold to the values themselves.
    fn resolve<'k>(
        &self,
        space: &str,
        mut held: Vec<Vec<u8>>,
        key: &dyn Fn(usize) -> &'k str,
    ) -> Result<Values, StoreError> {
        let (mut places, mut outside) = (Vec::new(), Vec::new());
        for (place, value) in held.iter_mut().enumerate() {
            match Value::of(value).map_err(|_| self.medium.damaged())? {
                Value::Inside(inside) => value.truncate(inside.len()),
                Value::Outside(reference) => {
                    places.push(place);
                    outside.push((key(place), reference));
                }
            }
        }
        if !outside.is_empty() {
            let mut codec = Codec::new(self.medium.layout().packing);
            let stored = self.medium.values(space, &outside)?;
            for ((place, (_, reference)), stored) in places.into_iter().zip(outside).zip(stored) {
                let Some(stored) = stored.filter(|stored| reference.names(stored)) else {
                    return Ok(Err(reference));
                };
                held[place] = codec.decompress(&stored).map_err(|_| self.medium.damaged())?;
            }
        }
        Ok(Ok(held))
    }

    /// Repeats a read until all its values belong to the blocks that it has read.
    fn until_settled<T>(
        &self,
        mut read: impl FnMut() -> Result<Result<T, Reference>, StoreError>,
    ) -> Result<T, StoreError> {
        let (mut patience, mut missed) = (Patience::default(), None);
        loop {
            match read()? {
                Ok(result) => return Ok(result),
                Err(reference) if missed.replace(reference) == Some(reference) => {
                    patience.wait(&self.medium)?
                }
                Err(_) => patience = Patience::default(),
            }
        }
    }

    /// Repeats a write until no other has come between its reading and its commit.
    fn until_landed<T>(
        &self,
        mut write: impl FnMut() -> Result<Option<T>, StoreError>,
    ) -> Result<T, StoreError> {
        let shared = self.turn.read().unwrap_or_else(PoisonError::into_inner);
        if let Some(result) = write()? {
            return Ok(result);
        }
        drop(shared);
        let _alone = self.turn.write().unwrap_or_else(PoisonError::into_inner);
        for attempt in 0..ATTEMPTS {
            std::thread::sleep(Duration::from_millis(attempt));
            if let Some(result) = write()? {
                return Ok(result);
            }
        }
        Err(StoreError::Unavailable(
            "other processes kept changing the same part of the state. Try again, or run fewer of them"
                .into(),
        ))
    }

    /// Each space's changes, sorted, with only the last for each key.
    fn by_space<'a>(&self, groups: &[&'a Group]) -> BTreeMap<&'a str, Vec<Change<'a>>> {
        let (layout, mut spaces) = (self.medium.layout(), BTreeMap::<_, Vec<_>>::new());
        for group in groups.iter().rev() {
            let change = |(key, value): (&'a str, _)| Change {
                shard: layout.position(key.as_bytes()).shard,
                key,
                value,
            };
            spaces.entry(group.space()).or_default().extend(group.sorted().into_iter().map(change));
        }
        for changes in spaces.values_mut() {
            changes.sort_by_key(Change::position);
            changes.dedup_by_key(|change| change.key);
        }
        spaces
    }

    /// The blocks that a plan for these changes needs.
    fn homes<'a>(&'a self, space: &'a str, changes: &[Change<'_>]) -> Result<Homes<'a>, StoreError> {
        let mut homes = Homes::new(&self.medium, space);
        let mut heirs: Vec<(u8, Vec<u8>)> = Vec::new();
        loop {
            let heir_positions = heirs.iter().map(|(shard, key)| Position { shard: *shard, key });
            let mut wanted: Vec<_> = changes.iter().map(Change::position).chain(heir_positions).collect();
            wanted.sort();
            homes.cover(&wanted)?;
            // A block that becomes empty leaves its range to the next.
            let emptied = homes.runs(changes, Change::position).filter_map(|(home, run)| {
                home.filter(|home| home.last != END && run.len() >= home.records)
                    .filter(|_| run.iter().all(|change| change.value.is_none()))
            });
            let missing: Vec<_> = emptied
                .map(|block| (block.shard, block.next_key()))
                .filter(|(shard, key)| homes.home(Position { shard: *shard, key }).is_none())
                .collect();
            if missing.is_empty() {
                return Ok(homes);
            }
            heirs.extend(missing);
        }
    }

    fn plan<'a>(
        &self,
        space: &'a str,
        homes: &Homes<'_>,
        changes: &[Change<'a>],
    ) -> Result<Vec<Vec<Edit<'a>>>, StoreError> {
        plan(self.medium.layout(), space, homes, changes).map_err(|_| self.medium.damaged())
    }

    fn commit(&self, lease: Option<&Lease>, waves: &[Vec<Edit<'_>>]) -> Result<bool, StoreError> {
        for wave in waves {
            if !self.medium.commit(lease, wave)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
