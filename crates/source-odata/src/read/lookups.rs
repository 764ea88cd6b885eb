//! The reasons to queue a row or a document that no delta has named.

use std::collections::BTreeSet;

use duebridge_engine::source::{Mode, Read};
use duebridge_engine::store::{Group, WriteBatch};
use duebridge_engine::{CHUNK, Debtor, Error, RowErrorKind, RowState, streams};
use duebridge_model::{KEY_SEPARATOR, RawField, Reread, RowTypeId, Value, field};

use super::convert::{PageRecords, grouped_updates};
use super::phases::{Fetch, Position, odata, reads_debtor_whole};
use super::query::Selection;
use super::queue::{self, Lookup, document_key, forms};
use super::whole;

/// How many ways to cut one id into key fields are tried.
const MAX_CUTS: usize = 20;
/// About as many keys as one request holds.
const FEW: usize = 50;

/// Queues the documents that the model wants read again with these rows.
pub(super) fn queue_rereads(
    read: &Read,
    selection: &Selection,
    pages: &PageRecords<'_>,
    records: &mut WriteBatch,
) -> Result<(), Error> {
    let run = &read.run;
    let model = run.pool.model();
    let applies = |reread: &&Reread| {
        reread.raw != read.raw_type
            && (run.mode != Mode::Full
                || run.is_behind
                || (selection.sap.start_date.is_some() && reread.first_read))
    };
    if !read
        .raw()
        .items()
        .filter(|&item_type| read.raw().causes_rereads(item_type))
        .any(|item_type| model.items[item_type].rereads.iter().any(|reread| applies(&reread)))
    {
        return Ok(());
    }
    let updates = grouped_updates(read, pages, |_, _| ())?;
    for updates in updates.chunk_by(|a, b| a.item_type == b.item_type) {
        let item_type = updates[0].item_type;
        let stored =
            run.pool.items(item_type, &updates.iter().map(|update| &*update.key).collect::<Vec<_>>())?;
        let mut changed = Vec::new();
        for (update, old) in updates.iter().zip(stored) {
            let mut item = old.clone();
            item.merge(update.change.clone());
            // A delta brings a header for days. The documents were read after it had changed, so once is enough.
            if run.mode == Mode::Full || run.debtor.is_some() || !item.same_values(&old) {
                changed.push(model.items[item_type].record(&update.key, &item));
            }
        }
        for reread in model.items[item_type].rereads.iter().filter(applies) {
            let raw = &model.raws[reread.raw];
            let field = &raw.fields[reread.field];
            let names_document = odata(raw).key[..odata(raw).document] == [reread.field];
            let queue = records.then(&if names_document { queue::by_key(raw) } else { queue::by_field(raw) });
            for value in changed.iter().flat_map(|record| reread.values(record, run.today)) {
                let lookup = Lookup::of(vec![forms(field, &value)]);
                if names_document {
                    lookup.put_document(raw, queue);
                } else {
                    lookup.put(&format!("{}{}", field.name, document_key(&value)), queue);
                }
            }
        }
    }
    Ok(())
}

/// Queues rows that no read has brought, although a held row waits for them: as its parent, or as its own header.
/// Each round looks at the held rows of one row type.
pub(super) fn queue_missing(
    read: &Read,
    position: &Position,
    records: &mut WriteBatch,
) -> Result<Position, Error> {
    let run = &read.run;
    let model = run.pool.model();
    let (first, mut after) = position.round();
    let queue = records.then(&queue::by_key(read.raw()));
    let givers = run
        .rows
        .iter()
        .filter(|&&row| model.rows[row].source == Some(read.raw_type) && model.rows[row].each.is_none());
    for (round, &held_type) in (0..).zip(&run.rows).skip(first as usize) {
        let (chunk, last) = held_rows(read, held_type, after.take().as_deref())?;
        for &giver in givers.clone() {
            let id_of = |row: &RowState| match &row.error.as_ref()?.parent {
                Some((object, id)) => (*object == model.rows[giver].name).then(|| id.clone()),
                None => (held_type == giver && waits_for_own_header(row)).then(|| row.id.to_string()),
            };
            let ids: BTreeSet<String> = chunk.iter().flat_map(|(_, rows)| rows).filter_map(id_of).collect();
            queue_unread(read, giver, &ids, queue)?;
        }
        if last.is_some() {
            return Ok(Position::Round(round, last));
        }
    }
    Ok(Position::End)
}

type HeldRows = (Vec<(String, Vec<RowState>)>, Option<String>);

/// Some rows with an error, and the last key if there may be more. What a row lacks is asked for in the run that
/// holds it, and in each reconciliation. If SAP has not given it then, a delta asks again only for a few.
fn held_rows(read: &Read, row_type: RowTypeId, after: Option<&str>) -> Result<HeldRows, Error> {
    let run = &read.run;
    match run.parents_of {
        Some(children) if children != row_type => Ok((Vec::new(), None)),
        Some(_) => run.ledgers.rejects_since(row_type, after, run.arrival),
        None if run.mode == Mode::Delta && run.debtor.is_none() => {
            Ok((run.ledgers.rejects(row_type, None, FEW)?, None))
        }
        None => {
            let chunk = run.ledgers.rejects(row_type, after, CHUNK)?;
            let last = chunk.get(CHUNK - 1).map(|(key, _)| key.clone());
            Ok((chunk, last))
        }
    }
}

/// The ids are taken to be the rows' key fields, joined by hyphens.
fn queue_unread(
    read: &Read,
    giver: RowTypeId,
    ids: &BTreeSet<String>,
    queue: &mut Group,
) -> Result<(), Error> {
    let raw = read.raw();
    let item_type = read.run.pool.model().rows[giver].item;
    let fields: Vec<&RawField> = odata(raw).key.iter().map(|&index| &raw.fields[index]).collect();
    let keys: Vec<Vec<&str>> = ids.iter().flat_map(|id| cuts(id, fields.len())).collect();
    let joined: Vec<String> =
        keys.iter().map(|parts| parts.join(KEY_SEPARATOR.encode_utf8(&mut [0; 4]))).collect();
    let stored = read.run.pool.items(item_type, &joined.iter().map(String::as_str).collect::<Vec<_>>())?;
    // An item that has this field has been read from this source, and reading it again would not help.
    let witness = read.run.pool.model().items[item_type].fields.slot(&fields[0].name);
    for ((parts, key), item) in keys.iter().zip(&joined).zip(stored) {
        let is_unread = witness.is_none_or(|slot| item.value(slot) == Value::Absent);
        if is_unread && !(item.is_live() && was_asked_for(read, giver, key)?) {
            Lookup::of(fields.iter().zip(parts).map(|(field, part)| forms(field, part)).collect())
                .put(key, queue);
        }
    }
    Ok(())
}

/// Whether the run is back for a parent that it has asked for in vain. An account names a partner whom SAP does not
/// show, for example, so the debtor's own row is held. Any read but a delta has then asked for that partner by key.
fn was_asked_for(read: &Read, giver: RowTypeId, key: &str) -> Result<bool, Error> {
    let run = &read.run;
    if run.parents_of.is_none() || run.mode == Mode::Delta || !streams(run.pool.model(), giver, read.raw_type)
    {
        return Ok(false);
    }
    Ok(run.ledgers.rows(giver, key)?.iter().any(waits_for_own_header))
}

fn waits_for_own_header(row: &RowState) -> bool {
    !row.removing
        && row.error.as_ref().is_some_and(|error| error.kind == RowErrorKind::Held && error.parent.is_none())
}

/// The ways to cut `id` at hyphens into `parts` parts.
fn cuts(id: &str, parts: usize) -> Vec<Vec<&str>> {
    if parts <= 1 {
        return vec![vec![id]];
    }
    let cut_at = |(at, _)| {
        cuts(&id[at + 1..], parts - 1).into_iter().map(move |rest| [vec![&id[..at]], rest].concat())
    };
    id.match_indices('-').take(MAX_CUTS).flat_map(cut_at).take(MAX_CUTS).collect()
}

/// Adds what belongs to the run's debtor to the queue that this kind of fetch works through.
pub(super) fn queue_debtor(
    read: &Read,
    selection: &Selection,
    fetch: Fetch,
    records: &mut WriteBatch,
) -> Result<(), Error> {
    let raw = read.raw();
    let (Some(debtor), Some(named_in), Some(queue)) =
        (&read.run.debtor, raw.debtor, queue::keyspace(raw, fetch))
    else {
        return Ok(());
    };
    if raw.has_whole_documents() && fetch == Fetch::ByKey {
        return queue_stored_documents(read, debtor, raw.fields[named_in].slot, records.then(&queue));
    }
    // A read by key ignores the company codes, since it is meant for parents that an item names.
    let code =
        odata(raw).company_code.filter(|_| !raw.has_whole_documents() && !selection.company_codes.is_empty());
    if reads_debtor_whole(read) {
        whole::list_debtor(read, debtor, raw.fields[named_in].slot, records)?;
    } else if code.is_some() {
        queue_stored_rows(read, debtor, records.then(&queue))?;
    }
    let mut fields = vec![forms(&raw.fields[named_in], &debtor.0)];
    fields.extend(code.map(|code| (raw.fields[code].from.clone(), selection.company_codes.clone())));
    Lookup::of(fields).put(&format!("debtor{}", document_key(&debtor.0)), records.then(&queue));
    Ok(())
}

/// SAP may no longer have the debtor's documents, or have them under another partner.
fn queue_stored_documents(
    read: &Read,
    debtor: &Debtor,
    debtor_slot: usize,
    queue: &mut Group,
) -> Result<(), Error> {
    let raw = read.raw();
    let Some((home, slot)) = raw.snapshots().next() else { return Ok(()) };
    for (_, item) in debtor.items(&read.run.pool, home, &read.run.search.about(&raw.name))? {
        if let Some(row) = item.elements(slot).find(|row| debtor.is(field(row, debtor_slot))) {
            Lookup::stored(raw, row).put_document(raw, queue);
        }
    }
    Ok(())
}

/// The debtor's stored rows may be of another company code.
fn queue_stored_rows(read: &Read, debtor: &Debtor, queue: &mut Group) -> Result<(), Error> {
    let raw = read.raw();
    for item_type in raw.items().filter(|&item_type| !raw.collects_into(item_type)) {
        for (key, item) in debtor.items(&read.run.pool, item_type, &read.run.search.about(&raw.name))? {
            let fields = &read.run.pool.model().items[item_type].fields;
            if let Some(lookup) = Lookup::row(raw, |of| {
                Some(item.value(fields.slot(&of.name)?)).filter(|it| *it != Value::Absent)
            }) {
                lookup.put(&key, queue);
            }
        }
    }
    Ok(())
}
