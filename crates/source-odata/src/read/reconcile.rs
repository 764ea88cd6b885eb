//! Finds what no date delta can see. A scan changes no item: it only queues documents to be read again.

use std::collections::HashSet;

use duebridge_engine::source::Read;
use duebridge_engine::store::{Chunks, WriteBatch};
use duebridge_engine::{CHUNK, Content, Error};
use duebridge_model::{Item, RawType, Update, Value, field};
use twox_hash::XxHash3_64;

use super::convert::{grouped_updates, mapper};
use super::phases::Position;
use super::query::Selection;
use super::queue::{self, Lookup, document_key, number_field};
use crate::Rows;

/// How many seen keys are held at once, in about 18 MB. With more, the stored items are gone over in rounds.
const KEYS_PER_ROUND: u64 = 1_700_000;
const SEEN_CHUNK: usize = 50;
const MAX_QUEUED_PER_STEP: usize = 50_000;

/// The keys of the documents that the current scan has seen: for each chunk, their lines packed with zstd.
pub(super) fn seen_keyspace(raw: &RawType) -> String {
    format!("seen/{}", raw.name)
}

pub(super) fn forget_seen_keys(read: &Read, records: &mut WriteBatch) -> Result<(), Error> {
    let keyspace = seen_keyspace(read.raw());
    let gone = records.then(&keyspace);
    for chunk in
        Chunks::new(SEEN_CHUNK, |after, limit| read.run.pool.store().scan(&keyspace, "", after, limit))
    {
        chunk?.iter().for_each(|(key, _)| gone.delete(key));
    }
    Ok(())
}

pub(super) fn note_seen_keys(read: &Read, updates: &[Update], records: &mut WriteBatch) -> Result<(), Error> {
    let home = read.raw().snapshots().next().map(|(home, _)| home);
    let keys: Vec<&str> =
        updates.iter().filter(|update| Some(update.item_type) == home).map(|update| &*update.key).collect();
    if !keys.is_empty() {
        let packed = zstd::bulk::compress(keys.join("\n").as_bytes(), 1).map_err(|_| Error::damaged())?;
        records.then(&seen_keyspace(read.raw())).put(&format!("{:020}", read.load), &packed);
    }
    Ok(())
}

fn for_each_seen_key(read: &Read, mut visit: impl FnMut(&[u8])) -> Result<(), Error> {
    let keyspace = seen_keyspace(read.raw());
    for chunk in
        Chunks::new(SEEN_CHUNK, |after, limit| read.run.pool.store().scan(&keyspace, "", after, limit))
    {
        for (_, packed) in chunk? {
            let lines = zstd::decode_all(&packed[..]).map_err(|_| Error::damaged())?;
            lines.split(|&byte| byte == b'\n').for_each(&mut visit);
        }
    }
    Ok(())
}

/// One chunk of a scan. Documents that differ from the stored ones are queued, and the others are confirmed.
pub(super) fn compare(
    read: &Read,
    selection: &Selection,
    parts: &[Rows],
    records: &mut WriteBatch,
) -> Result<Content<'static>, Error> {
    let raw = read.raw();
    let pool = &read.run.pool;
    let (scanned, (home, slot)) =
        selection.scanned(read).zip(raw.snapshots().next()).ok_or_else(Error::damaged)?;
    let mut documents = grouped_updates(read, parts, |_, _| ())?;
    documents.retain(|update| update.item_type == home);
    note_seen_keys(read, &documents, records)?;

    let lookup = |document: &Update| {
        let first = document.change.elements(slot).next();
        Lookup::document(raw, first.map_or("", |row| field(row, number_field(raw).slot).as_str()))
    };
    let queue = queue::by_key(raw);
    let mut queued = vec![false; documents.len()];
    if !pool.store().scan(&queue, "", None, 1)?.is_empty() {
        let keys: Vec<String> =
            documents.iter().map(|document| document_key(lookup(document).number())).collect();
        pool.store().get_many(
            &queue,
            &keys.iter().map(String::as_str).collect::<Vec<_>>(),
            &mut |index, _| queued[index] = true,
        )?;
    }
    let stored = pool.items(home, &documents.iter().map(|document| &*document.key).collect::<Vec<_>>())?;
    let queue = records.then(&queue);
    let mut items = Vec::new();
    for ((document, item), _) in documents.into_iter().zip(stored).zip(queued).filter(|(_, queued)| !queued) {
        if document.change.elements(slot).eq(item.elements(slot).filter(|row| scanned.covers(row))) {
            items.push((document.key, item));
        } else {
            lookup(&document).put_document(queue);
        }
    }
    Ok(Content::Confirmed {
        raw_type: read.raw_type,
        items,
        covers: Box::new(move |row| scanned.covers(row)),
    })
}

/// Queues each stored document that the scan, which has finished, should have seen and did not.
pub(super) fn detect_deletes(
    read: &Read,
    selection: &Selection,
    position: &Position,
    records: &mut WriteBatch,
) -> Result<Position, Error> {
    let raw = read.raw();
    let pool = &read.run.pool;
    let Some((scanned, (home, slot))) = selection.scanned(read).zip(raw.snapshots().next()) else {
        return Ok(Position::End);
    };
    let mut count = 0;
    for_each_seen_key(read, |_| count += 1)?;
    let rounds = count / KEYS_PER_ROUND + 1;
    let (round, mut after) = position.round();
    let of_round = |key: &[u8]| Some(XxHash3_64::oneshot(key)).filter(|hash| hash % rounds == round);
    let mut seen =
        HashSet::with_capacity_and_hasher((count / rounds) as usize, foldhash::fast::FixedState::default());
    for_each_seen_key(read, |key| seen.extend(of_round(key)))?;

    let queue = records.then(&queue::by_key(raw));
    loop {
        let mut unseen = Vec::new();
        after = pool.store().visit(&pool.space(home), after.as_deref(), CHUNK, &mut |key, bytes| {
            if of_round(key).is_some_and(|hash| !seen.contains(&hash)) {
                unseen.push(Item::decode(bytes));
            }
        })?;
        for item in unseen {
            if let Some(row) = item?.elements(slot).find(|row| scanned.covers(row)) {
                Lookup::document(raw, field(row, number_field(raw).slot).as_str())
                    .missed()
                    .put_document(queue);
            }
        }
        match after {
            None if round + 1 < rounds => return Ok(Position::Round(round + 1, None)),
            None => return Ok(Position::End),
            Some(_) if queue.len() >= MAX_QUEUED_PER_STEP || (read.run.is_out_of_time)() => {
                return Ok(Position::Round(round, after));
            }
            Some(_) => {}
        }
    }
}

/// Updates that empty the documents which SAP no longer has, if anything in them is still open. SAP archives the
/// others, and they stay as they were.
pub(super) fn deleted_at_source(
    read: &Read,
    selection: &Selection,
    missed: &[(String, Lookup)],
) -> Result<Vec<Update>, Error> {
    let raw = read.raw();
    let pool = &read.run.pool;
    let Some((scanned, (home, slot))) =
        selection.scanned(read).zip(raw.snapshots().next()).filter(|_| !missed.is_empty())
    else {
        return Ok(Vec::new());
    };
    let mut mapper = mapper(read);
    let mut updates = Vec::new();
    let mut documents = Vec::new();
    for (document, (_, lookup)) in missed.iter().enumerate() {
        let mut row = vec![Value::Absent; raw.record.width()];
        row[number_field(raw).slot] = Value::text(lookup.number());
        mapper.vanish(read.raw_type, &row.into(), &mut updates);
        documents.resize(updates.len(), document);
    }
    let mut open = vec![false; missed.len()];
    let mut stored = vec![false; updates.len()];
    for item_type in pool.model().items.ids() {
        let of_type: Vec<usize> =
            (0..updates.len()).filter(|&index| updates[index].item_type == item_type).collect();
        let items =
            pool.items(item_type, &of_type.iter().map(|&index| &*updates[index].key).collect::<Vec<_>>())?;
        for (index, item) in of_type.into_iter().zip(items) {
            stored[index] = item.is_live();
            open[documents[index]] |=
                item_type == home && item.elements(slot).any(|row| scanned.is_open(row));
        }
    }
    let wanted =
        updates.into_iter().enumerate().filter(|(index, _)| stored[*index] && open[documents[*index]]);
    Ok(wanted.map(|(_, update)| update).collect())
}
