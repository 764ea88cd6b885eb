//! Reads and writes row states, with their indexes.

use crate::store::{Changes, Chunks, Group, Store};
use duebridge_model::RowTypeId;
use duebridge_model::codec::{Damaged, Reader};

use super::PublisherState;
use crate::ledger::{Ledger, StoredRow};
use crate::spaces::{PUBLISHERS, Spaces};
use crate::{CHUNK, Error, Pool, RowState, Totals};

/// The rows of one pool at one target. Reading them needs no lease.
#[derive(Clone)]
pub struct Ledgers {
    pub(super) pool: Pool,
    pub(super) spaces: Spaces,
}

/// Items' keys, each with its rows.
type Rows = Vec<(String, Vec<RowState>)>;

impl Pool {
    pub fn ledgers(&self, target: &str) -> Ledgers {
        Ledgers { pool: self.clone(), spaces: Spaces::new(&self.name, target) }
    }
}

impl PublisherState {
    pub fn load(store: &dyn Store, pool: &str, target: &str) -> Result<Self, Error> {
        let stored = store.get(PUBLISHERS, Spaces::new(pool, target).name())?;
        Ok(stored.map(|bytes| serde_json::from_slice(&bytes)).transpose()?.unwrap_or_default())
    }
}

impl Ledgers {
    pub fn publisher(&self) -> Result<PublisherState, Error> {
        let (pool, target) = self.spaces.name().split_at(self.pool.name.len());
        PublisherState::load(&**self.pool.engine.store(), pool, &target[1..])
    }

    /// The rows of one item.
    pub fn rows(&self, row_type: RowTypeId, key: &str) -> Result<Vec<RowState>, Error> {
        Ok(self.read(row_type, &[key])?.into_iter().flat_map(|ledger| ledger.rows).collect())
    }

    /// All rows, by item in key order. Fewer than `limit` items means that there are no more.
    pub fn scan(&self, row_type: RowTypeId, after: Option<&str>, limit: usize) -> Result<Rows, Error> {
        let records =
            self.pool.engine.store().scan(&self.spaces.ledger(self.object(row_type)), "", after, limit)?;
        records.into_iter().map(|(key, bytes)| Ok((key, Ledger::decode(&bytes)?.rows))).collect()
    }

    /// As [`Ledgers::scan`], but only the rows in trouble. An item may have none.
    pub fn troubled(&self, row_type: RowTypeId, after: Option<&str>, limit: usize) -> Result<Rows, Error> {
        let keys = self.keys(&self.spaces.troubled(self.object(row_type)), after, limit)?;
        let ledgers = self.read(row_type, &keys.iter().map(String::as_str).collect::<Vec<_>>())?;
        let troubled = |ledger: Ledger| ledger.rows.into_iter().filter(|row| row.trouble.is_some()).collect();
        Ok(keys.into_iter().zip(ledgers.into_iter().map(troubled)).collect())
    }

    /// Calls `visit` with every row and its item's key.
    pub fn for_each(&self, row_type: RowTypeId, mut visit: impl FnMut(&str, &RowState)) -> Result<(), Error> {
        for chunk in Chunks::new(CHUNK, |after, limit| self.scan(row_type, after, limit)) {
            chunk?.iter().for_each(|(key, rows)| rows.iter().for_each(|row| visit(key, row)));
        }
        Ok(())
    }

    /// [Adds](Totals::add_row) the rows of some items past `after`, and gives the last key if there may be more.
    pub fn sum_some(
        &self,
        row_type: RowTypeId,
        after: Option<&str>,
        totals: &mut Totals,
    ) -> Result<Option<String>, Error> {
        let space = self.spaces.ledger(self.object(row_type));
        let mut add = |bytes: &[u8]| {
            let mut reader = Reader::new(bytes);
            while !reader.rest().is_empty() {
                totals.add_stored(&StoredRow::read(&mut reader)?)?;
            }
            Ok::<_, Damaged>(())
        };
        let mut intact = Ok(());
        let last = self
            .pool
            .engine
            .store()
            .visit(&space, after, CHUNK, &mut |_, bytes| intact = intact.and(add(bytes)))?;
        Ok(intact.map(|()| last)?)
    }

    /// Whether some item waits to be published as this row type.
    pub fn has_pending(&self, row_type: RowTypeId) -> Result<bool, Error> {
        let spaces = [self.spaces.pending(self.object(row_type)), self.spaces.changed()];
        Ok(!self.keys(&spaces[0], None, 1)?.is_empty() || !self.keys(&spaces[1], None, 1)?.is_empty())
    }

    /// Whether some row of this type waits to be deleted.
    pub fn has_removals(&self, row_type: RowTypeId) -> Result<bool, Error> {
        Ok(!self.keys(&self.spaces.removing(self.object(row_type)), None, 1)?.is_empty())
    }

    /// Whether one item waits to be published, or lies within a batch of the outbox.
    pub fn is_under_way(
        &self,
        row_type: RowTypeId,
        key: &str,
        state: &PublisherState,
    ) -> Result<bool, Error> {
        let (object, store) = (self.object(row_type), self.pool.engine.store());
        let mut batches = state.outbox.iter().filter(|batch| batch.object == object);
        Ok(batches.any(|batch| (&*batch.items.0..=&*batch.items.1).contains(&key))
            || !store.scan(&self.spaces.pending(object), &crate::spaces::mark(key, ""), None, 1)?.is_empty())
    }

    pub(super) fn object(&self, row_type: RowTypeId) -> &str {
        &self.pool.model().rows[row_type].name
    }

    pub(super) fn keys(&self, space: &str, after: Option<&str>, limit: usize) -> Result<Vec<String>, Error> {
        Ok(self.pool.engine.store().scan(space, "", after, limit)?.into_iter().map(|(key, _)| key).collect())
    }

    pub(super) fn read(&self, row_type: RowTypeId, keys: &[&str]) -> Result<Vec<Ledger>, Error> {
        self.pool.engine.read(&self.spaces.ledger(self.object(row_type)), keys, Ledger::decode)
    }

    pub(super) fn edits(&self, row_type: RowTypeId) -> Edits {
        let object = self.object(row_type);
        let indexes =
            || [Group::new(&self.spaces.troubled(object)), Group::new(&self.spaces.removing(object))];
        Edits {
            accepted: Group::new(&self.spaces.accepted(object)),
            entered: indexes(),
            ledgers: Group::new(&self.spaces.ledger(object)),
            left: indexes(),
        }
    }
}

/// Changed ledgers of one row type. An index gains an entry before the ledger changes and loses it after, so
/// a crash leaves an entry too many at worst.
pub(super) struct Edits {
    pub accepted: Group,
    entered: [Group; 2],
    ledgers: Group,
    left: [Group; 2],
}

impl Edits {
    pub(super) fn save(&mut self, key: &str, ledger: &mut Ledger) {
        ledger.rows.retain(|row| row.at_target() || row.trouble.is_some());
        if ledger.rows.is_empty() {
            self.ledgers.delete(key);
        } else {
            self.ledgers.put_with(key, |out| ledger.rows.iter().for_each(|row| row.encode(out)));
        }
        self.index(key, ledger);
    }

    /// For an item without a ledger, whose rows are all accepted and in the order of their ids.
    pub(super) fn create<'a>(&mut self, key: &str, rows: impl Iterator<Item = &'a [u8]>) {
        self.ledgers.put_with(key, |out| rows.for_each(|row| out.extend_from_slice(row)));
    }

    /// For about that many items.
    pub(super) fn anticipate(&mut self, items: usize) {
        self.ledgers.anticipate(items);
    }

    /// Brings the indexes from what `ledger.indexed` says to what the rows say.
    pub(super) fn index(&mut self, key: &str, ledger: &Ledger) {
        for (index, belongs) in ledger.indexes().into_iter().enumerate() {
            match (ledger.indexed[index], belongs) {
                (false, true) => self.entered[index].put(key, &[]),
                (true, false) => self.left[index].delete(key),
                _ => {}
            }
        }
    }

    pub(super) fn into_changes(self) -> Changes {
        let mut changes = Changes::default();
        let groups = [self.accepted].into_iter().chain(self.entered).chain([self.ledgers]).chain(self.left);
        groups.for_each(|group| changes.push(group));
        changes
    }
}
