//! `$skip` and next links, for services that cannot filter or sort by key.

use super::cursor::Cursor;
use super::read::{PagedRead, mark};
use crate::connection::Reply;
use crate::query::Ask;
use crate::{Error, ErrorKind, Paging, Rows};

/// With `$skip`, this many rows are asked for again, so that as many may leave the result between two
/// requests without another being lost.
const OVERLAP: usize = 16;
/// Replies in succession that may end with one row: the first, the overlap, and one after an insert.
const MAX_ENDINGS: usize = 4;

pub(super) fn step_by_position(
    read: &PagedRead<'_>,
    cursor: &Cursor,
) -> Result<(Reply, Option<Cursor>), Error> {
    let by_link = read.source.paging == Paging::Link;
    let skip = cursor.passed.saturating_sub(cursor.overlap);
    let mut unsorted = cursor.unsorted;
    let ask = |unsorted: bool| match &cursor.link {
        Some(link) => Ask::Link(link),
        None => Ask::Rows { condition: &read.condition, sorted: !unsorted, skip, top: !by_link },
    };
    // The last link is no proof of the end, since some servers cap a reply without one. So `$skip` is
    // tried once, and a server that refuses or ignores it is believed.
    let confirming = by_link && cursor.pages > 0 && cursor.link.is_none();
    let reply = match read.fetch(ask(unsorted)) {
        Err(error) if error.kind() == ErrorKind::Refused && confirming => return end_of_rows(read),
        Err(error) if error.kind() == ErrorKind::Refused && cursor.pages == 0 && !unsorted => {
            unsorted = true;
            read.fetch(ask(unsorted))?
        }
        other => other?,
    };
    let Reply { rows, full } = reply;
    let marks: Vec<u64> = rows.iter().map(|row| mark(row, read.unit())).collect();
    let Some(last) = rows.iter().next_back() else { return Ok((Reply { rows, full }, None)) };
    let is_recent = |unit: &u64| cursor.recent.contains(unit);
    let start = match unsorted {
        true => marks.iter().take_while(|unit| is_recent(unit)).count(),
        false => marks.iter().rposition(is_recent).map_or(0, |at| at + 1),
    };
    let fresh = &marks[start..];
    let ending = mark(last, &read.source.key);
    let stalled = cursor.endings.contains(&ending);
    let looped = fresh.iter().any(|unit| cursor.landmarks.contains(unit));
    if confirming && (looped || stalled) {
        return end_of_rows(read);
    }
    if looped || (stalled && cursor.endings.len() >= MAX_ENDINGS) {
        return Err(read.repeated());
    }
    if cursor.overlap > 0 && start == 0 {
        let set = &read.source.set;
        tracing::warn!(
            "{set} shifted by more than the overlap between two pages, so $skip may have lost rows"
        );
    }

    let mut next = cursor.advanced(fresh.first().copied());
    next.unsorted = unsorted;
    next.passed = skip + rows.len() as u64;
    next.overlap = if by_link || stalled { 0 } else { OVERLAP.min(rows.len() / 2) as u64 };
    next.link = rows.link().filter(|_| by_link).map(str::to_owned);
    next.endings.retain(|_| stalled);
    next.endings.push(ending);
    next.recent.extend(fresh);
    next.recent.dedup();
    next.recent.drain(..next.recent.len().saturating_sub(OVERLAP));
    Ok((Reply { rows: rows.only(start..marks.len()), full }, Some(next)))
}

fn end_of_rows(read: &PagedRead<'_>) -> Result<(Reply, Option<Cursor>), Error> {
    let rows = Rows::parse_all(br#"{"value":[]}"#.into(), &read.source.fields)?;
    Ok((Reply { rows, full: false }, None))
}
