//! Finds what no date delta can see. A scan changes no item: it only queues documents to be read again.

use std::collections::HashSet;

use duebridge_engine::source::{Outdated, Read};
use duebridge_engine::store::WriteBatch;
use duebridge_engine::{CHUNK, Content, Error, Records};
use duebridge_model::{Item, ItemTypeId, Update};

use super::convert::{PageRecords, grouped_updates, mapper};
use super::phases::{Position, is_scanned, odata};
use super::query::Selection;
use super::queue::{self, Lookup};
use super::{changes, seen};

/// One chunk of a scan. Documents that differ from the stored ones are queued, and the others are confirmed.
pub(super) fn compare(
    read: &Read,
    selection: &Selection,
    pages: &PageRecords<'_>,
    records: &mut WriteBatch,
) -> Result<Content<'static>, Error> {
    let raw = read.raw();
    let (scanned, (home, slot)) =
        selection.scanned(read).zip(raw.snapshots().next()).ok_or_else(Error::damaged)?;
    let mut documents = grouped_updates(read, pages, |_, _| ())?;
    documents.retain(|update| update.item_type == home);
    seen::note(read, &documents, records)?;

    let is_same = |document: &Update, item: &Item| {
        document.change.elements(slot).eq(item.elements(slot).filter(|row| scanned.covers(row)))
    };
    let items = changes::unchanged(read, documents, is_same, records.then(&queue::by_key(raw)))?;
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
    let Some((scanned, (home, slot))) = selection.scanned(read).zip(raw.snapshots().next()) else {
        return Ok(Position::End);
    };
    let queue = records.then(&queue::by_key(raw));
    let mut mapper = mapper(read);
    let (next, _) = seen::unseen_items(read, home, position, |key, item| {
        let Some(row) = item.elements(slot).find(|row| scanned.covers(row)) else { return Ok(false) };
        if is_settled(read, home, key)? {
            return Ok(false);
        }
        let (lookup, mut updates) = (Lookup::stored(raw, row), Vec::new());
        mapper.vanish(read.raw_type, row, &mut updates);
        if updates.iter().any(|update| update.item_type == home && update.key != key) {
            let name = format!("{}#old", lookup.queue_key(raw));
            lookup.under_old_key(key).put(&name, queue);
        } else {
            lookup.missed().put_document(raw, queue);
        }
        Ok(true)
    })?;
    Ok(next)
}

/// Without `reconcile`, only the balances of the rows that were sent can say that nothing in a document is open.
fn is_settled(read: &Read, home: ItemTypeId, key: &str) -> Result<bool, Error> {
    let mut is_settled = false;
    if odata(read.raw()).reconcile.is_none() {
        let rows = read.run.pool.model().rows.entries();
        for (row_type, _) in rows.filter(|(_, row)| row.item == home && row.has_balance()) {
            if read.run.ledgers.rows(row_type, key)?.iter().any(|row| row.balance().is_some()) {
                return Ok(false);
            }
            is_settled = true;
        }
    }
    Ok(is_settled)
}

/// Updates that empty the items under keys which the variant no longer gives. Else their debt would be there twice.
pub(super) fn under_old_keys(read: &Read, answered: &[(String, Lookup)]) -> Result<Vec<Update>, Error> {
    let keys: Vec<&str> = answered.iter().filter_map(|(_, lookup)| lookup.old_key.as_deref()).collect();
    let Some((home, slot)) = read.raw().snapshots().next().filter(|_| !keys.is_empty()) else {
        return Ok(Vec::new());
    };
    let (mut mapper, mut all) = (mapper(read), Vec::new());
    for (key, item) in keys.iter().zip(read.run.pool.items(home, &keys)?) {
        let mut updates = Vec::new();
        item.elements(slot).take(1).for_each(|row| mapper.vanish(read.raw_type, row, &mut updates));
        updates.retain(|update| update.item_type == home);
        all.extend(updates.into_iter().map(|update| Update { key: (*key).into(), ..update }));
    }
    Ok(all)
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
        mapper.vanish(read.raw_type, &lookup.as_row(raw), &mut updates);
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
            open[documents[index]] |= item_type == home
                && item.elements(slot).any(|row| scanned.is_open(row))
                && !is_settled(read, home, &updates[index].key)?;
        }
    }
    let wanted =
        updates.into_iter().enumerate().filter(|(index, _)| stored[*index] && open[documents[*index]]);
    Ok(wanted.map(|(_, update)| update).collect())
}

/// The items of some queued documents past `after` that SAP has shown to be other than the stored ones.
pub(super) fn outdated(read: &Read, after: Option<&str>) -> Result<Outdated, Error> {
    let queued = read.run.pool.store().scan(&queue::by_key(read.raw()), "", after, CHUNK)?;
    let (mut mapper, mut updates) = (mapper(read), Vec::new());
    for (_, bytes) in &queued {
        let lookup: Lookup = serde_json::from_slice(bytes)?;
        if lookup.missed || lookup.differs {
            mapper.vanish(read.raw_type, &lookup.as_row(read.raw()), &mut updates);
        }
    }
    Ok(Outdated {
        items: updates.into_iter().map(|update| (update.item_type, update.key.into())).collect(),
        last: queued.get(CHUNK - 1).map(|(key, _)| key.clone()),
    })
}

/// How many of the `asked` documents a scan has missed, although they are open in these pages, which were read by key.
pub(super) fn overlooked(
    read: &Read,
    selection: &Selection,
    pages: &PageRecords<'_>,
    asked: &[(String, Lookup)],
) -> u64 {
    let mut missed = asked.iter().filter(|(_, lookup)| lookup.missed).peekable();
    // A full read may take days, in which many documents are reopened.
    let Some(scanned) = selection.scanned(read).filter(|_| missed.peek().is_some() && is_scanned(read))
    else {
        return 0;
    };
    let open = pages.iter().filter(|row| scanned.is_open(row));
    let open: HashSet<String> = open.map(|row| Lookup::stored(read.raw(), &row).key()).collect();
    missed.filter(|(_, lookup)| open.contains(&lookup.key())).count() as u64
}
