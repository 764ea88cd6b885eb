//! Holds the rows of a delta against the stored ones, so that only the documents which differ are read again.

use std::collections::BTreeMap;

use compact_str::CompactString;
use duebridge_engine::source::Read;
use duebridge_engine::store::{Group, WriteBatch};
use duebridge_engine::{Content, Error, Records};
use duebridge_model::{Item, ItemTypeId, RawType, Record, Stamp, Update, field, unpad};

use super::convert::{PageRecords, erased_debtors, grouped_updates, mapper};
use super::phases::{Fetch, Place, is_scanned, odata};
use super::query::{Selection, is_omitted};
use super::queue::{self, Lookup};

/// Whether the service marks the rows whose clearing was reset.
pub(super) fn shows_resets(raw: &RawType, lacking: &[String]) -> bool {
    let reset = odata(raw).reconcile.as_ref().and_then(|how| how.reset);
    reset.is_some_and(|index| !is_omitted(&raw.fields[index], lacking))
}

/// One chunk of a delta. Its documents are queued, unless SAP shows just the rows that the stored ones would give.
pub(super) fn compare(
    read: &Read,
    selection: &Selection,
    (fetch, place): (Fetch, &Place),
    pages: &PageRecords<'_>,
    records: &mut WriteBatch,
) -> Result<Content<'static>, Error> {
    let raw = read.raw();
    let (home, slot) = raw.snapshots().next().ok_or_else(Error::damaged)?;
    let queue = records.then(&queue::by_key(raw));
    let mut documents = grouped_updates(read, pages, |row, updates| {
        // Only a load sets such a row aside.
        if !updates.iter().any(|update| update.item_type == home) {
            Lookup::stored(raw, row).put_document(raw, queue);
        }
    })?;
    documents.retain(|update| update.item_type == home);
    let erased = of_erased(read, pages)?;
    queue_erased(read, home, &erased, queue)?;
    documents.retain(|document| !erased.contains_key(&document.key));

    let covers = selection.in_delta(read);
    let is_complete = fetch == Fetch::Window && !place.is_split;
    let is_same = |document: &Update, item: &Item| {
        let mut came = document.change.elements(slot).peekable();
        let mut missing = item.elements(slot).filter(|row| came.next_if_eq(row).is_none());
        !missing.any(|row| is_complete && covers(row)) && came.next().is_none()
    };
    let items = unchanged(read, documents, is_same, queue)?;
    Ok(match fetch {
        Fetch::Window => Content::Repeated {
            raw_type: read.raw_type,
            items,
            covers: Box::new(covers),
            are_confirmed_later: is_scanned(read),
        },
        _ => Content::Nothing,
    })
}

/// The stored items of the documents that are the same and not queued yet. The other documents are queued.
pub(super) fn unchanged(
    read: &Read,
    documents: Vec<Update>,
    is_same: impl Fn(&Update, &Item) -> bool,
    queue: &mut Group,
) -> Result<Vec<(CompactString, Item)>, Error> {
    let (raw, pool) = (read.raw(), &read.run.pool);
    let (home, slot) = raw.snapshots().next().ok_or_else(Error::damaged)?;
    let lookup =
        |document: &Update| Lookup::stored(raw, document.change.elements(slot).next().map_or(&[], |row| row));
    let mut queued = vec![false; documents.len()];
    if !pool.store().scan(queue.space(), "", None, 1)?.is_empty() {
        let keys: Vec<String> = documents.iter().map(|document| lookup(document).queue_key(raw)).collect();
        let keys: Vec<&str> = keys.iter().map(String::as_str).collect();
        pool.store().get_many(queue.space(), &keys, &mut |index, _| queued[index] = true)?;
    }
    let stored = pool.items(home, &documents.iter().map(|document| &*document.key).collect::<Vec<_>>())?;
    let mut items = Vec::new();
    for ((document, item), is_queued) in documents.into_iter().zip(stored).zip(queued) {
        // One that is queued already is put there anew, since an earlier run may have marked it as missed.
        let is_same = is_same(&document, &item);
        if is_same && !is_queued {
            items.push((document.key, item));
        } else {
            lookup(&document).differing(!is_same && item.is_live()).put_document(raw, queue);
        }
    }
    Ok(items)
}

/// One row of an erased debtor for the key of each document that shows any.
pub(super) fn of_erased(
    read: &Read,
    pages: &PageRecords<'_>,
) -> Result<BTreeMap<CompactString, Record>, Error> {
    let (raw, erased) = (read.raw(), erased_debtors(read, pages.parts)?);
    let (mut mapper, mut documents) = (mapper(read), BTreeMap::new());
    let Some((debtor, (home, _))) = raw.debtor.zip(raw.snapshots().next()).filter(|_| !erased.is_empty())
    else {
        return Ok(documents);
    };
    for row in
        pages.iter().filter(|row| erased.contains(unpad(field(row, raw.fields[debtor].slot).as_str().trim())))
    {
        let mut updates = Vec::new();
        mapper.map(read.raw_type, &row, &Stamp::default(), &mut updates).ok();
        documents.extend(updates.into_iter().find(|it| it.item_type == home).map(|it| (it.key, row)));
    }
    Ok(documents)
}

/// Queues those of them that are stored, since they may have moved to the erased debtor.
fn queue_erased(
    read: &Read,
    home: ItemTypeId,
    documents: &BTreeMap<CompactString, Record>,
    queue: &mut Group,
) -> Result<(), Error> {
    if !documents.is_empty() {
        let stored = read.run.pool.items(home, &documents.keys().map(|key| &**key).collect::<Vec<_>>())?;
        for (row, _) in documents.values().zip(stored).filter(|(_, item)| item.is_live()) {
            Lookup::stored(read.raw(), row).put_document(read.raw(), queue);
        }
    }
    Ok(())
}
