//! Sorting by the key, and filtering past the last one seen.

use super::cursor::Cursor;
use super::read::{PagedRead, compare, mark};
use crate::connection::Reply;
use crate::query::{Ask, Condition};
use crate::{Error, Nested};

pub(super) fn step_by_key(read: &PagedRead<'_>, cursor: &Cursor) -> Result<(Reply, Option<Cursor>), Error> {
    let reply = fetch_past(read, cursor)?;
    let next = past(read, reply.rows.iter(), cursor)?;
    Ok((reply, next))
}

pub(super) fn fetch_past(read: &PagedRead<'_>, cursor: &Cursor) -> Result<Reply, Error> {
    let condition = read.condition.and(&Condition::after(read.source, &cursor.after));
    let reply = read.fetch(Ask::Rows { condition: &condition, sorted: true, skip: 0, top: true })?;
    let known = |unit: u64| cursor.recent.contains(&unit) || cursor.landmarks.contains(&unit);
    if cursor.pages > 0 && reply.rows.iter().any(|row| known(mark(row, read.unit()))) {
        return Err(read.repeated());
    }
    Ok(reply)
}

/// The cursor after `rows`, if there are any.
pub(super) fn past(read: &PagedRead<'_>, rows: Nested<'_>, cursor: &Cursor) -> Result<Option<Cursor>, Error> {
    let unit = read.unit();
    // A server that filters but does not sort would lose rows quietly. It gives itself away by sending
    // the greatest key again.
    let greatest = rows.clone().max_by(|a, b| compare(*a, *b, unit));
    let (Some(first), Some(last), Some(greatest)) = (rows.clone().next(), rows.clone().next_back(), greatest)
    else {
        return Ok(None);
    };
    let mut next = cursor.advanced(Some(mark(first, unit)));
    next.after = read.literals(last, unit)?;
    next.recent = vec![mark(last, unit), mark(greatest, unit)];
    next.recent.dedup();
    Ok(Some(next))
}
