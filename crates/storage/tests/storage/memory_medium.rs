//! A medium that promises no more than DynamoDB does: it answers in part, lands edit by edit, and may crash.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use duebridge_engine::store::{Lease, MemoryStore, Record, Store, StoreError, WriteBatch};
use duebridge_storage::packed::{
    Edit, Layout, Medium, PackedStore, Packing, Position, Reference, StoredBlock, Unpacked,
};

type Interference = Box<dyn FnOnce() + Send>;

#[derive(Clone)]
pub struct MemoryMedium {
    layout: Layout,
    state: Arc<Mutex<State>>,
    /// It holds the leases, and the records of format 1.
    pub plain: Arc<MemoryStore>,
}

#[derive(Default)]
pub struct State {
    pub blocks: BTreeMap<(String, u8, Vec<u8>), StoredBlock>,
    pub values: BTreeMap<(String, String), Vec<u8>>,
    /// How many blocks and values were put or deleted.
    pub written: usize,
    pub edits_until_crash: Option<usize>,
    /// Happens after so many more reads have found their place, and before the next has read what is there.
    pub interference: Option<(usize, Interference)>,
}

impl MemoryMedium {
    pub fn new(shards: u8, packing: Packing) -> Self {
        let layout = Layout { shards, packing, is_atomic: false };
        Self { layout, state: Arc::default(), plain: Arc::default() }
    }

    pub fn store(&self) -> PackedStore<Self> {
        PackedStore::new(self.clone(), None)
    }

    pub fn store_with_format_1(&self) -> PackedStore<Self> {
        PackedStore::new(self.clone(), Some(Box::new(self.clone())))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn let_others_in(&self) {
        let mut state = self.state();
        if let Some((_, interfere)) = state.interference.take_if(|(reads, _)| *reads == 0) {
            drop(state);
            return interfere();
        }
        state.interference.iter_mut().for_each(|(reads, _)| *reads -= 1);
    }

    /// A block that is inserted behind the reader's back is passed over.
    fn three_from(&self, space: &str, start: &Position<'_>) -> Vec<StoredBlock> {
        let from = |key: &[u8]| {
            let state = self.state();
            let first = state.blocks.range((space.to_owned(), start.shard, key.to_vec())..).next();
            first.filter(|(at, _)| at.0 == space && at.1 == start.shard).map(|(_, block)| block.clone())
        };
        let (mut blocks, mut key) = (Vec::new(), start.key.to_vec());
        while blocks.len() < 3
            && let Some(place) = from(&key)
        {
            self.let_others_in();
            let Some(block) = from(&place.last) else { break };
            key = [&block.last[..], &[0]].concat();
            blocks.push(block);
        }
        if blocks.is_empty() { vec![StoredBlock::vacant(start.shard)] } else { blocks }
    }
}

impl Medium for MemoryMedium {
    fn layout(&self) -> Layout {
        self.layout
    }

    fn homes(&self, space: &str, wanted: &[Position<'_>], _: u32) -> Result<Vec<StoredBlock>, StoreError> {
        Ok(wanted.iter().step_by(20).flat_map(|start| self.three_from(space, start)).collect())
    }

    fn onwards(
        &self,
        space: &str,
        starts: &[Position<'_>],
        _: &[u8],
        _: usize,
        _: u32,
    ) -> Result<Vec<Vec<StoredBlock>>, StoreError> {
        Ok(starts.iter().map(|start| self.three_from(space, start)).collect())
    }

    fn values(&self, space: &str, wanted: &[(&str, Reference)]) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        self.let_others_in();
        let state = self.state();
        Ok(wanted.iter().map(|(key, _)| state.values.get(&(space.into(), (*key).into())).cloned()).collect())
    }

    fn commit(&self, lease: Option<&Lease>, edits: &[Edit<'_>]) -> Result<bool, StoreError> {
        self.plain.write(lease, &WriteBatch::default())?;
        // Backwards, since they must not depend on each other.
        for edit in edits.iter().rev() {
            assert!(edit.size() <= Edit::LARGEST);
            let mut state = self.state();
            if let Some(left) = &mut state.edits_until_crash {
                *left = left.checked_sub(1).ok_or(StoreError::Unavailable("crashed".into()))?;
            }
            let addresses = edit.blocks.iter().map(|it| (edit.space.to_owned(), it.shard, it.last.clone()));
            let changes: BTreeMap<_, _> = addresses.zip(&edit.blocks).collect();
            assert_eq!(changes.len(), edit.blocks.len(), "a block stands twice in one edit");
            if changes
                .iter()
                .any(|(at, change)| state.blocks.get(at).and_then(|it| it.digest) != change.expected)
            {
                return Ok(false);
            }
            for (at, change) in changes {
                let block = |digest, data| StoredBlock { shard: at.1, last: at.2.clone(), digest, data };
                match change.new.as_ref().map(|new| block(Some(new.digest), new.data.clone())) {
                    Some(block) => state.blocks.insert(at, block),
                    None => state.blocks.remove(&at),
                };
            }
            for change in &edit.values {
                let at = (edit.space.to_owned(), change.key.to_owned());
                let old = match &change.new {
                    Some((_, stored)) => state.values.insert(at, stored.clone()),
                    None => state.values.remove(&at),
                };
                assert_eq!(old.map(|old| old.len()), change.old.map(|old| old.length as usize));
            }
            state.written += edit.blocks.len() + edit.values.len();
        }
        Ok(true)
    }

    fn damaged(&self) -> StoreError {
        StoreError::Unreadable("damaged".into())
    }

    fn acquire(&self, lease: &Lease, ttl: Duration) -> Result<bool, StoreError> {
        self.plain.acquire(lease, ttl)
    }

    fn take_over(&self, lease: &Lease, ttl: Duration) -> Result<bool, StoreError> {
        self.plain.take_over(lease, ttl)
    }

    fn renew(&self, lease: &Lease, ttl: Duration) -> Result<(), StoreError> {
        self.plain.renew(lease, ttl)
    }

    fn release(&self, lease: &Lease) -> Result<(), StoreError> {
        self.plain.release(lease)
    }
}

impl Unpacked for MemoryMedium {
    fn get_many(
        &self,
        space: &str,
        keys: &[&str],
        found: &mut dyn FnMut(usize, &[u8]),
    ) -> Result<(), StoreError> {
        self.let_others_in();
        self.plain.get_many(space, keys, found)
    }

    fn scan(
        &self,
        space: &str,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Record>, StoreError> {
        self.let_others_in();
        self.plain.scan(space, prefix, after, limit)
    }

    fn spaces(&self, position: Option<&str>) -> Result<(Vec<String>, Option<String>), StoreError> {
        let next = self.plain.spaces().into_iter().find(|space| Some(&**space) > position);
        Ok((next.iter().cloned().collect(), next))
    }

    fn delete_some(&self, space: &str) -> Result<bool, StoreError> {
        let (records, mut deletes) = (self.plain.scan(space, "", None, 100)?, WriteBatch::default());
        records.iter().for_each(|(key, _)| deletes.then(space).delete(key));
        self.plain.write(None, &deletes).map(|()| records.is_empty())
    }
}
