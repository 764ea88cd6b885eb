//! Follows the rows of other company codes that are stored because an item names them.
//!
//! A filter on the company code would hide their changes. So once there is such a row, the source is read without that
//! filter, and the rows that are neither in scope nor stored are dropped before they reach the archive.

use duebridge_engine::source::Read;
use duebridge_engine::store::WriteBatch;
use duebridge_engine::{CHUNK, Error, Records};
use duebridge_model::ItemTypeId;

use super::convert::{PageRecords, mapper};
use super::phases::{Position, odata};
use super::query::Selection;
use crate::{Field, Rows};

/// The names of the raw types that have such rows.
const FOREIGN: &str = "foreign";

/// The item type that holds a raw type's rows as they came, if the selection could leave some out.
fn home(read: &Read, selection: &Selection) -> Option<(ItemTypeId, usize)> {
    let raw = read.raw();
    let code = odata(raw)
        .company_code
        .filter(|_| !raw.has_whole_documents() && !selection.company_codes.is_empty())?;
    let mut own = raw.items().filter(|&item_type| !raw.collects_into(item_type));
    own.find_map(|it| Some((it, read.run.pool.model().items[it].fields.slot(&raw.fields[code].name)?)))
}

pub(super) fn has_any(read: &Read, selection: &Selection) -> Result<bool, Error> {
    Ok(home(read, selection).is_some() && read.run.pool.store().get(FOREIGN, &read.raw().name)?.is_some())
}

/// Takes note if one of these rows, which were read by key, is foreign.
pub(super) fn note(read: &Read, selection: &Selection, pages: &PageRecords<'_>, records: &mut WriteBatch) {
    if home(read, selection).is_some() && pages.iter().any(|row| !selection.includes(read.raw(), &row)) {
        records.then(FOREIGN).put(&read.raw().name, &[]);
    }
}

/// Looks for a foreign row among some of those that were stored under other settings.
pub(super) fn find(
    read: &Read,
    selection: &Selection,
    from: &Position,
    records: &mut WriteBatch,
) -> Result<Position, Error> {
    let Some((item_type, slot)) = home(read, selection) else { return Ok(Position::End) };
    let items = read.run.pool.scan(item_type, from.key(), CHUNK)?;
    let is_foreign = |code: &str| !code.is_empty() && !selection.company_codes.iter().any(|own| own == code);
    if items.iter().any(|(_, item)| is_foreign(item.value(slot).as_str())) {
        records.then(FOREIGN).put(&read.raw().name, &[]);
        return Ok(Position::End);
    }
    Ok(items.get(CHUNK - 1).map_or(Position::End, |(key, _)| Position::After(key.clone())))
}

/// The rows that are in scope or stored.
pub(super) fn known(
    read: &Read,
    selection: &Selection,
    rows: Rows,
    fields: &[Field],
    lacking: &[String],
) -> Result<Rows, Error> {
    let Some((item_type, slot)) = home(read, selection) else { return Ok(rows) };
    let (mut mapper, mut wanted, mut others) = (mapper(read), Vec::new(), Vec::new());
    for (index, row) in PageRecords::new(read.raw(), std::slice::from_ref(&rows), lacking).iter().enumerate()
    {
        wanted.push(selection.includes(read.raw(), &row));
        let mut updates = Vec::new();
        if !wanted[index] && mapper.map(read.raw_type, &row, &Default::default(), &mut updates).is_ok() {
            others.extend(updates.into_iter().find(|it| it.item_type == item_type).map(|it| (index, it.key)));
        }
    }
    let stored = read.run.pool.items(item_type, &others.iter().map(|(_, key)| &**key).collect::<Vec<_>>())?;
    for ((index, _), item) in others.iter().zip(stored) {
        wanted[*index] = !item.value(slot).is_empty();
    }
    let mut wanted = wanted.into_iter();
    Ok(rows.retain(fields, |_| wanted.next() == Some(true))?)
}
