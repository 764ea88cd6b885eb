//! Sources that are read whole: a stored row that the read does not bring is deleted, unless too many are.

use std::collections::BTreeMap;

use duebridge_engine::source::Read;
use duebridge_engine::store::{Chunks, WriteBatch};
use duebridge_engine::{CHUNK, Debtor, Error, SET_ASIDE, SetAside};
use duebridge_model::{RawType, ReadWhole, Update, field};

use super::convert::{PageRecords, mapper};
use super::phases::{Census, Place, Position, gives_receivables, odata, reads_debtor_whole};
use super::query::Selection;
use super::queue::{self, Lookup};
use super::{changes, foreign, seen};

/// With fewer stored rows than this, any number of them may go at once.
const FEW: u64 = 20;

/// The keyspace of the stored rows that the last read of all rows did not bring, by their items' keys. Each
/// has the time of that read, as JSON. What stays there after the read is a held mass removal.
pub fn gone_keyspace(raw: &RawType) -> String {
    format!("gone/{}", raw.name)
}

/// The same for a refresh, which must leave a run's list alone. An empty record stands for a row that has come after
/// all, since a record's deletion might land too late.
pub(super) fn refresh_keyspace(raw: &RawType) -> String {
    format!("gone-in-refresh/{}", raw.name)
}

fn list_of(read: &Read) -> String {
    if reads_debtor_whole(read) { refresh_keyspace(read.raw()) } else { gone_keyspace(read.raw()) }
}

impl Census {
    /// A missing authorization looks like rows that are gone. Receivables are left to the guard of their publication,
    /// which also blocks them.
    pub(super) fn is_held(&self, read: &Read) -> bool {
        let name = format!("source:{}", read.raw().name);
        let is_allowed = read.run.allow_mass_removal
            && read.run.most_removed.as_ref().is_none_or(|most| most.get(&name) >= Some(&self.gone));
        self.known >= FEW && self.gone * 2 > self.known && !is_allowed && !gives_receivables(read)
    }

    pub(super) fn complaint(&self, raw: &RawType) -> Option<String> {
        (self.set_aside > 0).then(|| {
            format!(
                "{} of the rows of SAP's {} cannot be read, so the rows that depend on it are blocked as `unknown`. \
                 `duebridge rejects` lists them; correct them in SAP",
                self.set_aside,
                odata(raw).set
            )
        })
    }
}

pub(super) fn detect_gone(
    read: &Read,
    selection: &Selection,
    place: &mut Place,
    records: &mut WriteBatch,
) -> Result<Position, Error> {
    let (raw, has_all_codes) = (read.raw(), foreign::may_be_stored(read, selection, place));
    let Place { position, census, .. } = place;
    let Some((home, slot)) = raw.snapshots().next() else { return Ok(Position::End) };
    if *position == Position::Start {
        census.set_aside = renew_set_aside(read, records)?;
    }
    let list = records.then(&gone_keyspace(raw));
    let (next, seen) = seen::unseen_items(read, home, position, |key, item| {
        let is_gone = item.elements(slot).any(|row| has_all_codes || selection.includes(raw, row));
        if is_gone {
            census.gone += 1;
            list.put(key, serde_json::json!(read.run.arrival).to_string().as_bytes());
        }
        Ok(is_gone)
    })?;
    // Rows that are new count as known, so that a lock which is replaced by another is no sign of trouble.
    census.known = seen + census.gone;
    Ok(next)
}

/// Queues the debtor's stored rows, and lists them as gone until the read brings them.
pub(super) fn list_debtor(
    read: &Read,
    debtor: &Debtor,
    debtor_slot: usize,
    records: &mut WriteBatch,
) -> Result<(), Error> {
    let (raw, pool, keyspace) = (read.raw(), &read.run.pool, list_of(read));
    let Some((home, slot)) = raw.snapshots().next() else { return Ok(()) };
    let mut listed = BTreeMap::new();
    // What a refresh that broke off has left.
    for chunk in Chunks::new(CHUNK, |after, limit| pool.store().scan(&keyspace, "", after, limit)) {
        listed.extend(chunk?.into_iter().map(|(key, _)| (key, &b""[..])));
    }
    for (key, item) in debtor.items(pool, home, &read.run.search.about(&keyspace))? {
        let Some(row) = item.elements(slot).find(|row| debtor.is(field(row, debtor_slot))) else { continue };
        // It may be another debtor's now, or of another company code.
        if let Some(lookup) = Lookup::row(raw, |of| Some(field(row, of.slot).clone())) {
            lookup.put(&key, records.then(&queue::by_key(raw)));
        }
        listed.insert(key, b"gone");
    }
    let list = records.then(&keyspace);
    listed.iter().for_each(|(key, value)| list.put(key, value));
    Ok(())
}

/// Takes note that a refresh has brought these rows.
pub(super) fn note_brought(read: &Read, updates: &[Update], records: &mut WriteBatch) {
    let (home, list) = (read.raw().snapshots().next().map(|(home, _)| home), records.then(&list_of(read)));
    updates
        .iter()
        .filter(|update| Some(update.item_type) == home)
        .for_each(|update| list.put(&update.key, b""));
}

/// Counts the rows that this read has set aside, and forgets those of earlier reads.
fn renew_set_aside(read: &Read, records: &mut WriteBatch) -> Result<u64, Error> {
    let prefix = format!("{}/", read.raw().name);
    let (outdated, mut count) = (records.then(SET_ASIDE), 0);
    for chunk in
        Chunks::new(CHUNK, |after, limit| read.run.pool.store().scan(SET_ASIDE, &prefix, after, limit))
    {
        for (key, bytes) in chunk? {
            let entry: SetAside = serde_json::from_slice(&bytes)?;
            if entry.run_id == read.run.id { count += 1 } else { outdated.delete(&key) }
        }
    }
    Ok(count)
}

/// Where the deletes stand after the chunk that starts at `from`.
pub(super) fn after_chunk(read: &Read, from: &Position) -> Result<Position, Error> {
    let mut listed = read.run.pool.store().scan(&list_of(read), "", from.key(), CHUNK)?;
    Ok(if listed.len() < CHUNK { Position::End } else { Position::After(listed.swap_remove(CHUNK - 1).0) })
}

/// The updates that delete one chunk of the listed rows.
pub(super) fn deletes(read: &Read, from: &Position, records: &mut WriteBatch) -> Result<Vec<Update>, Error> {
    let (keyspace, pool) = (list_of(read), &read.run.pool);
    let listed = pool.store().scan(&keyspace, "", from.key(), CHUNK)?;
    let done = records.then(&keyspace);
    listed.iter().for_each(|(key, _)| done.delete(key));
    let keys: Vec<&str> =
        listed.iter().filter(|(_, value)| !value.is_empty()).map(|(key, _)| key.as_str()).collect();
    vanish(read, &keys)
}

/// The updates that delete the stored rows which these pages show as an erased debtor's, since the load drops those.
pub(super) fn moved_to_erased(read: &Read, pages: &PageRecords<'_>) -> Result<Vec<Update>, Error> {
    if read.raw().read_whole() == ReadWhole::Never {
        return Ok(Vec::new());
    }
    vanish(read, &changes::of_erased(read, pages)?.keys().map(|key| &**key).collect::<Vec<_>>())
}

fn vanish(read: &Read, keys: &[&str]) -> Result<Vec<Update>, Error> {
    let (mut mapper, mut updates) = (mapper(read), Vec::new());
    if !keys.is_empty() {
        let (home, slot) = read.raw().snapshots().next().ok_or_else(Error::damaged)?;
        for row in read.run.pool.items(home, keys)?.iter().flat_map(|item| item.elements(slot)) {
            mapper.vanish(read.raw_type, row, &mut updates);
        }
    }
    Ok(updates)
}
