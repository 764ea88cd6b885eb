//! Follows the stored rows that are of other company codes: an account that an item has named, or one that has moved.
//!
//! A filter on the company code would hide their changes. So after its first read a source is read without that filter,
//! and the rows that are neither in scope nor stored are dropped before they reach the archive.

use duebridge_engine::source::Read;
use duebridge_engine::{Error, Records};
use duebridge_model::ItemTypeId;

use super::convert::{PageRecords, mapper};
use super::phases::{Place, odata};
use super::query::Selection;
use crate::{Field, Rows};

/// The item type that tells whether a row is stored, if the selection could leave some out. That is one which has the
/// company code as a field, with its slot, and else the one that gives the source's own rows.
fn home(read: &Read, selection: &Selection) -> Option<(ItemTypeId, Option<usize>)> {
    let (raw, model) = (read.raw(), read.run.pool.model());
    let code = odata(raw)
        .company_code
        .filter(|_| !raw.has_whole_documents() && !selection.company_codes.is_empty())?;
    let mut own = raw.items().filter(|&item_type| !raw.collects_into(item_type));
    own.find_map(|it| Some((it, Some(model.items[it].fields.slot(&raw.fields[code].name)?))))
        .or_else(|| Some((model.rows.iter().find(|row| row.source == Some(read.raw_type))?.item, None)))
}

pub(super) fn may_be_stored(read: &Read, selection: &Selection, place: &Place) -> bool {
    home(read, selection).is_some() && !place.full_read.as_ref().is_some_and(|full| full.is_first)
}

/// Whether no row is stored yet.
pub(super) fn is_first_read(read: &Read, selection: &Selection) -> Result<bool, Error> {
    home(read, selection).map_or(Ok(false), |(home, _)| Ok(read.run.pool.scan(home, None, 1)?.is_empty()))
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
            others.extend(updates.into_iter().find(|it| it.item_type == item_type).map(|it| (index, it)));
        }
    }
    let stored =
        read.run.pool.items(item_type, &others.iter().map(|(_, it)| &*it.key).collect::<Vec<_>>())?;
    for ((index, update), item) in others.iter().zip(stored) {
        wanted[*index] = match slot {
            Some(slot) => !item.value(slot).is_empty(),
            None if read.raw().collects_into(item_type) => item.shares_element(&update.change),
            None => item.is_live(),
        };
    }
    let mut wanted = wanted.into_iter();
    Ok(rows.retain(fields, |_| wanted.next() == Some(true))?)
}
