//! Reads and writes row states, with their indexes.

use duebridge_model::RowTypeId;
use duebridge_model::codec::{Damaged, Reader};
use jiff::Timestamp;
use jiff::civil::Date;

use super::encoding::StoredRow;
use super::row::{Ledger, RowState};
use super::standing::{standing_errors, sum_up};
use crate::due::has_come;
use crate::keyspaces::{Keyspaces, MISSED, dirty_flag};
use crate::lookups::render_one;
use crate::store::{Chunks, Group, WriteBatch};
use crate::{CHUNK, Error, IntermediateStates, PipelineState, Pool, Search, Totals};

const CHUNKS_PER_PICK: usize = 20;

/// The rows of one pool at one target. Reading them needs no lease.
#[derive(Clone)]
pub struct Ledgers {
    pub(crate) pool: Pool,
    pub(crate) keyspaces: Keyspaces,
}

/// Items' keys, each with its rows.
type Rows = Vec<(String, Vec<RowState>)>;

impl Pool {
    pub fn ledgers(&self, target: &str) -> Ledgers {
        Ledgers { pool: self.clone(), keyspaces: Keyspaces::new(&self.name, target) }
    }
}

impl Ledgers {
    /// The pipeline's state as it was last stored.
    pub fn state(&self) -> Result<PipelineState, Error> {
        PipelineState::of(self.pool.store(), &self.keyspaces)
    }

    /// Whether items changed while this target was not configured, and it has not caught up yet.
    pub(crate) fn has_missed_changes(&self) -> Result<bool, Error> {
        Ok(self.pool.store().get(MISSED, self.keyspaces.name())?.is_some())
    }

    /// Stands for everything that decides which rows an item gives this target.
    pub(crate) fn mapping(&self, states: IntermediateStates) -> String {
        let model = self.pool.model();
        // Format 1 wrote no such word, so its rows are reviewed once, which links them.
        let links = if model.rows.iter().any(|row| !row.lookups.is_empty()) { "linked " } else { "" };
        format!("{links}{} {states:?}", model.fingerprint())
    }

    /// The names of the row types that the target is sent.
    pub(crate) fn objects(&self) -> Vec<String> {
        let target = self.keyspaces.target();
        self.pool.route(target).into_iter().map(|row_type| self.object(row_type).to_owned()).collect()
    }

    /// Whether the next publication must look at every item, because the target has missed changes, has moved, or is
    /// sent other rows than before.
    pub fn needs_review(&self, state: &PipelineState, states: IntermediateStates) -> Result<bool, Error> {
        if state.reset.is_none() && state.reviewed == self.mapping(states) && state.objects == self.objects()
        {
            return self.has_missed_changes();
        }
        for item_type in self.pool.model().items.ids() {
            if !self.keys(&self.pool.space(item_type), None, 1)?.is_empty() {
                return Ok(true);
            }
        }
        self.has_any_row()
    }

    /// Whether the target has some row.
    pub fn has_any_row(&self) -> Result<bool, Error> {
        for row_type in self.pool.model().rows.ids() {
            for chunk in Chunks::new(CHUNK, |after, limit| self.scan(row_type, after, limit)) {
                if chunk?.iter().flat_map(|item| &item.1).any(RowState::at_target) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// The rows of one item.
    pub fn rows(&self, row_type: RowTypeId, key: &str) -> Result<Vec<RowState>, Error> {
        Ok(self.read(row_type, &[key])?.into_iter().flat_map(|ledger| ledger.rows).collect())
    }

    /// A row's JSON as its stored item gives it on that day.
    pub fn render(
        &self,
        row_type: RowTypeId,
        key: &str,
        id: &str,
        today: Date,
    ) -> Result<Option<Vec<u8>>, Error> {
        let item = self.pool.items(self.pool.model().rows[row_type].item, &[key])?.pop().unwrap_or_default();
        let rendered = render_one(&self.pool, &self.state()?.unreadable, row_type, key, &item, today)?;
        let ready = rendered.rows.iter().find(|row| row.id == id).and_then(|row| row.content.as_ref().ok());
        Ok(ready.map(|ready| rendered.json[ready.json.clone()].to_vec()))
    }

    /// All rows, by item in key order. Fewer than `limit` items means that there are no more.
    pub fn scan(&self, row_type: RowTypeId, after: Option<&str>, limit: usize) -> Result<Rows, Error> {
        let records =
            self.pool.store().scan(&self.keyspaces.ledger(self.object(row_type)), "", after, limit)?;
        records.into_iter().map(|(key, bytes)| Ok((key, Ledger::decode(&bytes)?.rows))).collect()
    }

    /// As [`Ledgers::scan`], but only the rows that have an error. An item may have none.
    pub fn rejects(&self, row_type: RowTypeId, after: Option<&str>, limit: usize) -> Result<Rows, Error> {
        self.failed_rows(row_type, self.keys(&self.keyspaces.failed(self.object(row_type)), after, limit)?)
    }

    /// As [`Ledgers::rejects`], without the items that have been held since before that time. Also gives the last key
    /// that was looked at, if there may be more.
    pub fn rejects_since(
        &self,
        row_type: RowTypeId,
        after: Option<&str>,
        since: Timestamp,
    ) -> Result<(Rows, Option<String>), Error> {
        let (keys, last) = self.pick_failed(row_type, after, |entry| {
            let mut is_new = entry.is_empty();
            standing_errors(entry, |error| is_new |= error.since.as_second() >= since.as_second())
                .map(|()| is_new)
        })?;
        Ok((self.failed_rows(row_type, keys)?, last))
    }

    /// The keys of those among the next failed items whose entry in the index `pick` takes, and the last key that was
    /// looked at, if there may be more.
    pub(crate) fn pick_failed(
        &self,
        row_type: RowTypeId,
        after: Option<&str>,
        mut pick: impl FnMut(&[u8]) -> Result<bool, Damaged>,
    ) -> Result<(Vec<String>, Option<String>), Error> {
        let index = self.keyspaces.failed(self.object(row_type));
        let (mut keys, mut last, mut is_damaged) = (Vec::new(), after.map(str::to_owned), false);
        for _ in 0..CHUNKS_PER_PICK {
            last = self.pool.store().visit(&index, last.as_deref(), CHUNK, &mut |key, entry| match pick(
                entry,
            ) {
                Ok(picked) => keys.extend(picked.then(|| String::from_utf8_lossy(key).into_owned())),
                Err(Damaged) => is_damaged = true,
            })?;
            if last.is_none() || !keys.is_empty() {
                break;
            }
        }
        if is_damaged { Err(Error::damaged()) } else { Ok((keys, last)) }
    }

    pub(crate) fn failed_rows(&self, row_type: RowTypeId, keys: Vec<String>) -> Result<Rows, Error> {
        let ledgers = self.read(row_type, &keys.iter().map(String::as_str).collect::<Vec<_>>())?;
        let failed = |ledger: Ledger| ledger.rows.into_iter().filter(|row| row.error.is_some()).collect();
        Ok(keys.into_iter().zip(ledgers.into_iter().map(failed)).collect())
    }

    /// Calls `visit` with every row and its item's key.
    pub fn for_each(&self, row_type: RowTypeId, mut visit: impl FnMut(&str, &RowState)) -> Result<(), Error> {
        for chunk in Chunks::new(CHUNK, |after, limit| self.scan(row_type, after, limit)) {
            chunk?.iter().for_each(|(key, rows)| rows.iter().for_each(|row| visit(key, row)));
        }
        Ok(())
    }

    /// As [`Ledgers::for_each`], in a search that can be broken off. `pick` answers whether the row is one of those sought.
    pub fn search(
        &self,
        row_type: RowTypeId,
        search: &Search,
        mut pick: impl FnMut(&str, &RowState) -> bool,
    ) -> Result<(), Error> {
        search.records(
            self.pool.store(),
            &self.keyspaces.ledger(self.object(row_type)),
            CHUNK,
            |key, bytes| Ok(Ledger::decode(bytes)?.rows.iter().filter(|row| pick(key, row)).count() > 0),
        )
    }

    /// [Adds](Totals::add_row) the rows of some items past `after`, and gives the last key if there may be more.
    pub fn sum_some(
        &self,
        row_type: RowTypeId,
        after: Option<&str>,
        totals: &mut Totals,
    ) -> Result<Option<String>, Error> {
        let space = self.keyspaces.ledger(self.object(row_type));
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
        let keyspaces = [self.keyspaces.pending(self.object(row_type)), self.keyspaces.changed()];
        Ok(!self.keys(&keyspaces[0], None, 1)?.is_empty() || !self.keys(&keyspaces[1], None, 1)?.is_empty())
    }

    /// Whether the day has come on which some row of this type may change.
    pub fn is_due(&self, row_type: RowTypeId, today: Date) -> Result<bool, Error> {
        let first = self.keys(&self.keyspaces.due(self.object(row_type)), None, 1)?;
        Ok(first.iter().any(|entry| has_come(entry, today)))
    }

    /// Sums the rows that the target may act on although they are known to be out of date.
    pub(crate) fn overstated(&self, row_type: RowTypeId) -> Result<Totals, Error> {
        let mut totals = Totals::default();
        let index = self.keyspaces.outdated(self.object(row_type));
        for keys in Chunks::new(CHUNK, |after, limit| self.keys(&index, after, limit)) {
            let ledgers = self.read(row_type, &keys?.iter().map(String::as_str).collect::<Vec<_>>())?;
            let rows = ledgers.iter().flat_map(|ledger| &ledger.rows);
            for row in rows.filter(|row| row.is_outdated() && row.is_dunnable()) {
                // A row that the target has never confirmed has only the balance that it was refused with.
                let balance = row.balance().or_else(|| row.error.as_ref()?.balance.as_ref());
                totals.add(&balance.cloned().unwrap_or_default());
            }
        }
        Ok(totals)
    }

    /// Whether some row of this type waits to be deleted.
    pub fn has_removals(&self, row_type: RowTypeId) -> Result<bool, Error> {
        Ok(!self.keys(&self.keyspaces.removing(self.object(row_type)), None, 1)?.is_empty())
    }

    /// Whether one item waits to be published, or lies within a batch of the outbox.
    pub fn is_under_way(&self, row_type: RowTypeId, key: &str, state: &PipelineState) -> Result<bool, Error> {
        let (object, store) = (self.object(row_type), self.pool.store());
        let mut batches = state.outbox.iter().filter(|batch| batch.object == object);
        Ok(batches.any(|batch| (&*batch.items.0..=&*batch.items.1).contains(&key))
            || !store.scan(&self.keyspaces.pending(object), &dirty_flag(key, ""), None, 1)?.is_empty())
    }

    pub(crate) fn object(&self, row_type: RowTypeId) -> &str {
        &self.pool.model().rows[row_type].name
    }

    pub(crate) fn keys(&self, space: &str, after: Option<&str>, limit: usize) -> Result<Vec<String>, Error> {
        let mut keys = Vec::new();
        self.pool
            .store()
            .visit(space, after, limit, &mut |key, _| keys.push(String::from_utf8_lossy(key).into()))?;
        Ok(keys)
    }

    pub(crate) fn read(&self, row_type: RowTypeId, keys: &[&str]) -> Result<Vec<Ledger>, Error> {
        self.pool.engine.read(&self.keyspaces.ledger(self.object(row_type)), keys, Ledger::decode)
    }

    /// The writes that have these items published again as this row type.
    pub(crate) fn flags<'k>(
        &self,
        row_type: RowTypeId,
        keys: impl IntoIterator<Item = &'k String>,
    ) -> WriteBatch {
        let mut writes = WriteBatch::default();
        let flags = writes.then(&self.keyspaces.pending(self.object(row_type)));
        keys.into_iter().for_each(|key| flags.put(&dirty_flag(key, "r"), &[]));
        writes
    }

    pub(crate) fn edits(&self, row_type: RowTypeId) -> Edits {
        let object = self.object(row_type);
        let indexes = || {
            [Keyspaces::failed, Keyspaces::removing, Keyspaces::outdated]
                .map(|keyspace| Group::new(&keyspace(&self.keyspaces, object)))
        };
        Edits {
            accepted: Group::new(&self.keyspaces.accepted(object)),
            owners: Group::new(&self.keyspaces.owners(object)),
            entered: indexes(),
            ledgers: Group::new(&self.keyspaces.ledger(object)),
            exited: indexes(),
        }
    }
}

/// Changed ledgers of one row type. An index gains an entry before the ledger changes and loses it after, so
/// a crash leaves an entry too many at worst.
pub(crate) struct Edits {
    pub accepted: Group,
    pub owners: Group,
    entered: [Group; 3],
    ledgers: Group,
    exited: [Group; 3],
}

impl Edits {
    pub(crate) fn save(&mut self, key: &str, ledger: &mut Ledger) {
        ledger.rows.retain(|row| row.at_target() || row.error.is_some());
        if ledger.rows.is_empty() {
            self.ledgers.delete(key);
        } else {
            self.ledgers.put_with(key, |out| ledger.rows.iter().for_each(|row| row.encode(out)));
        }
        self.index(key, ledger);
    }

    /// For an item without a ledger, whose rows are all accepted and in the order of their ids.
    pub(crate) fn create(&mut self, key: &str, encode_rows: impl FnOnce(&mut Vec<u8>)) {
        self.ledgers.put_with(key, encode_rows);
    }

    /// For about that many items.
    pub(crate) fn anticipate(&mut self, items: usize) {
        self.ledgers.anticipate(items);
    }

    /// Brings the indexes from what `ledger.indexed` says to what the rows say.
    pub(crate) fn index(&mut self, key: &str, ledger: &Ledger) {
        for (index, belongs) in ledger.indexes().into_iter().enumerate() {
            match (ledger.indexed[index], belongs) {
                (_, true) if index == 0 => self.entered[0].put_with(key, |out| sum_up(ledger, out)),
                (false, true) => self.entered[index].put(key, &[]),
                (true, false) => self.exited[index].delete(key),
                _ => {}
            }
        }
    }

    pub(crate) fn into_writes(self) -> WriteBatch {
        let mut changes = WriteBatch::default();
        let groups = [self.accepted, self.owners]
            .into_iter()
            .chain(self.entered)
            .chain([self.ledgers])
            .chain(self.exited);
        groups.for_each(|group| changes.push(group));
        changes
    }
}
