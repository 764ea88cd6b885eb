//! Takes one debtor out of the target and the state, for good.
//!
//! The id is listed first, so that no load brings back what goes afterwards. Rows are found by their ledgers and
//! not by their items, so that an erasure can be made again after it has stopped anywhere.

use std::collections::{BTreeMap, BTreeSet};

use duebridge_model::{ItemTypeId, RowTypeId};

use crate::keyspaces::{flagged_key, looked_up};
use crate::lookups::{Readers, Subject};
use crate::outbox::Outbox;
use crate::publish::{Caches, Deletes, Occasion, Work, publish_items};
use crate::state::Commit;
use crate::{CHUNK, Debtor, ERASED, Error, Family, RowState, Search};

#[derive(Debug, Default)]
pub struct Erasure {
    /// How many stored items held something of the debtor.
    pub items: usize,
    /// How many rows of each type the target has deleted, in the model's order.
    pub deleted: Vec<(RowTypeId, u64)>,
    /// The rows that the target would not delete. Their parents have not been tried.
    pub refused: Vec<(RowTypeId, RowState)>,
}

/// The ids of rows, by the key of their item.
type Rows = BTreeMap<String, BTreeSet<String>>;

pub(crate) fn erase(
    outbox: &mut Outbox,
    caches: &mut Caches,
    debtor: &Debtor,
    search: &Search,
) -> Result<Erasure, Error> {
    if outbox.committer.state.awaited.is_none() {
        // They name debtors.
        crate::awaited::replace_format_1_links(outbox)?;
    }
    let ledgers = outbox.ledgers.clone();
    if ledgers.pool.store().get(ERASED, &debtor.0)?.is_none() {
        list(outbox, debtor, &[])?;
    }
    let mut family = Family::of(&ledgers.pool, debtor, outbox.committer.writer.settings.today, search)?;
    let (mut versions, note) = (family.clone(), family.note()?);
    if !note.is_empty() {
        list(outbox, debtor, &note)?;
    }
    let items = forget_items(outbox, caches, debtor, search)?;
    caches.parents.clear();

    // Objects that are no longer configured are included, since the target still has their rows.
    let (model, mut all) = (ledgers.pool.model(), Vec::new());
    for row_type in model.rows.ids() {
        let mut rows = Rows::new();
        ledgers.search(row_type, search, |key, row| {
            let is_theirs = family.includes(row_type, key, row);
            if is_theirs {
                rows.entry(key.to_owned()).or_default().insert(row.id.to_string());
            }
            is_theirs
        })?;
        all.push((row_type, rows));
    }
    let erasure = Erasure { items, ..delete_children_first(outbox, &all, search)? };
    // Children go first here too, since a row is known by its parents.
    for row_type in model.rows.ids() {
        ledgers
            .journal(row_type)
            .search(search, &mut |key, row| versions.includes_version(row_type, key, row))?;
    }
    for row_type in model.rows.ids().rev() {
        let mut is_theirs = |key: &str, row: &RowState| versions.includes_version(row_type, key, row);
        ledgers.journal(row_type).erase(&outbox.committer.writer, &search.about("erased"), &mut is_theirs)?;
    }
    if !note.is_empty() && erasure.refused.is_empty() {
        list(outbox, debtor, &[])?;
    }
    Ok(erasure)
}

fn list(outbox: &mut Outbox, debtor: &Debtor, note: &[u8]) -> Result<(), Error> {
    let mut commit = Commit::default();
    commit.before.then(ERASED).put(&debtor.0, note);
    outbox.committer.commit(commit)
}

pub(crate) fn erase_rows(
    outbox: &mut Outbox,
    items: &BTreeMap<ItemTypeId, BTreeSet<String>>,
) -> Result<Erasure, Error> {
    outbox.withdraw_items(items)?;
    outbox.flush()?;
    let ledgers = outbox.ledgers.clone();
    let row_types =
        || ledgers.pool.model().rows.entries().filter_map(|(id, row)| Some((id, items.get(&row.item)?)));
    let mut all = Vec::new();
    for (row_type, picked) in row_types() {
        let keys: Vec<&str> = picked.iter().map(String::as_str).collect();
        let found = ledgers.read(row_type, &keys)?.into_iter();
        let ids = found.map(|ledger| ledger.rows.into_iter().map(|row| row.id.into()).collect());
        all.push((row_type, picked.iter().cloned().zip(ids).collect()));
    }
    let search = Search::default();
    let erasure = delete_children_first(outbox, &all, &search)?;
    for (row_type, picked) in row_types() {
        ledgers
            .journal(row_type)
            .erase(&outbox.committer.writer, &search, &mut |key, _| picked.contains(key))?;
    }
    Ok(erasure)
}

/// `all` is in the model's order. It stops after the first row type of which the target refuses a delete.
fn delete_children_first(
    outbox: &mut Outbox,
    all: &[(RowTypeId, Rows)],
    search: &Search,
) -> Result<Erasure, Error> {
    let mut erasure = Erasure::default();
    for (row_type, rows) in all.iter().rev() {
        let deleted = delete_rows(outbox, *row_type, rows, &mut erasure.refused)?;
        drop_flags(outbox, *row_type, rows, search)?;
        let deleted = search.about("deleted").about(outbox.ledgers.object(*row_type)).most(deleted);
        erasure.deleted.insert(0, (*row_type, deleted));
        if !erasure.refused.is_empty() {
            break;
        }
    }
    Ok(erasure)
}

/// A withdrawn batch has left its items flagged for publication, and a flag names its item.
fn drop_flags(outbox: &mut Outbox, row_type: RowTypeId, rows: &Rows, search: &Search) -> Result<(), Error> {
    let (ledgers, mut flags) = (outbox.ledgers.clone(), Vec::new());
    let (pool, object) = (&ledgers.pool, ledgers.object(row_type));
    let keyspace = ledgers.keyspaces.pending(object);
    search.records(pool.store(), &keyspace, CHUNK, |flag, _| {
        let is_theirs = rows.contains_key(flagged_key(flag));
        flags.extend(is_theirs.then(|| flag.to_owned()));
        Ok(is_theirs)
    })?;
    for flags in flags.chunks(CHUNK) {
        let keys: Vec<&str> = flags.iter().map(|flag| flagged_key(flag)).collect();
        let items = pool.items(pool.model().rows[row_type].item, &keys)?;
        let mut commit = Commit::default();
        let dropped = commit.before.then(&keyspace);
        for ((flag, item), ledger) in flags.iter().zip(items).zip(ledgers.read(row_type, &keys)?) {
            if !item.is_live() && ledger.rows.is_empty() {
                dropped.delete(flag);
            }
        }
        outbox.committer.commit(commit)?;
    }
    Ok(())
}

fn forget_items(
    outbox: &mut Outbox,
    caches: &mut Caches,
    debtor: &Debtor,
    search: &Search,
) -> Result<usize, Error> {
    let ledgers = outbox.ledgers.clone();
    let model = ledgers.pool.model();
    let mut count = 0;
    for item_type in model.items.ids() {
        outbox.committer.writer.renew_lease()?;
        let items = debtor.items(&ledgers.pool, item_type, search)?;
        count += search.about("items").about(&model.items[item_type].name).most(items.len() as u64) as usize;
        for items in items.chunks(CHUNK) {
            let mut commit = Commit::default();
            let stored = commit.before.then(&ledgers.pool.space(item_type));
            for (key, item) in items {
                match debtor.take_out(model, item_type, item.clone()) {
                    Some(rest) => stored.put_with(key, |out| rest.encode(out)),
                    None => stored.delete(key),
                }
            }
            outbox.committer.commit(commit)?;
            // Publishing what is left drops the rows that were only ever held or rejected.
            let keys: Vec<&str> = items.iter().map(|(key, _)| key.as_str()).collect();
            let name = |key: &&str| looked_up(&ledgers.pool.name, &model.items[item_type].name, key);
            let subjects = keys.iter().map(|key| Subject::of(&name(key))).collect();
            Readers { ledgers: &ledgers, committer: &mut outbox.committer }
                .unlink(&subjects, &mut caches.items)?;
            for row_type in ledgers
                .pool
                .route(&outbox.destination.name)
                .into_iter()
                .filter(|&row| model.rows[row].item == item_type)
            {
                publish_items(
                    outbox,
                    caches,
                    row_type,
                    keys.iter().copied().map(Work::stored).collect(),
                    Occasion::Complete,
                    Commit::default(),
                )?;
            }
        }
    }
    outbox.flush().map(|()| count)
}

/// Says how many rows the target has deleted.
fn delete_rows(
    outbox: &mut Outbox,
    row_type: RowTypeId,
    rows: &Rows,
    refused: &mut Vec<(RowTypeId, RowState)>,
) -> Result<u64, Error> {
    let mut sent = 0;
    for keys in rows.keys().map(String::as_str).collect::<Vec<_>>().chunks(CHUNK) {
        outbox.committer.writer.check_deadline()?;
        let mut deletes = Deletes::new(outbox, row_type);
        for (key, mut ledger) in keys.iter().zip(outbox.ledgers.read(row_type, keys)?) {
            for row in ledger.rows.iter_mut().filter(|row| rows[*key].contains(&*row.id)) {
                sent += u64::from(row.at_target());
                deletes.force(key, row);
            }
            deletes.edits.save(key, &mut ledger);
        }
        deletes.send(outbox)?;
        for (key, ledger) in keys.iter().zip(outbox.ledgers.read(row_type, keys)?) {
            refused.extend(
                ledger
                    .rows
                    .into_iter()
                    .filter(|row| rows[*key].contains(&*row.id))
                    .map(|row| (row_type, row)),
            );
        }
    }
    Ok(sent.saturating_sub(refused.len() as u64))
}
