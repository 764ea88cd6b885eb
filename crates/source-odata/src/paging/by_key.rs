//! Sorting by the key, and filtering past the last one seen.

use super::cursor::Cursor;
use super::read::{PagedRead, compare, mark};
use crate::checks::{is_sorted, rises_by_bytes};
use crate::connection::Reply;
use crate::query::{Ask, Condition};
use crate::{Error, Nested};

pub(super) fn step_by_key(read: &PagedRead<'_>, cursor: &Cursor) -> Result<(Reply, Option<Cursor>), Error> {
    let mut reply = fetch_past(read, cursor)?;
    if read.is_all(&reply) {
        return Ok((reply, None));
    }
    let key = &read.source.key;
    // Where keys come twice, the last row's twin may be beyond this reply. The next one then brings both.
    if let Some(last) =
        reply.rows.iter().next_back().filter(|_| reply.full && !rises_by_bytes(&reply.rows, key))
    {
        let rows = reply.rows.iter();
        let has_twins = rows.clone().zip(rows.clone().skip(1)).any(|(a, b)| compare(a, b, key).is_eq());
        let before = rows.take_while(|row| compare(*row, last, key).is_ne()).count();
        if has_twins && before > 0 {
            reply.rows = reply.rows.only(0..before);
        }
    }
    let next = past(read, reply.rows.iter(), cursor)?;
    Ok((reply, next))
}

/// The first rows after `key`. An older service refuses the `or` that a key of several fields needs, and is then
/// asked for each part of it in turn.
fn fetch_after(read: &PagedRead<'_>, key: &[String]) -> Result<Reply, Error> {
    let fetch = |beyond: &Condition| {
        read.fetch(Ask::Rows { condition: &read.condition.and(beyond), sorted: true, skip: 0, top: true })
    };
    let habits = &read.connection.habits;
    if key.len() < 2 || !habits.of(read.source).refuses_mixed_or {
        match fetch(&Condition::after(read.source, key)) {
            Err(error) if key.len() > 1 && error.is_bad_query() => {}
            other => return other,
        }
    }
    let steps = Condition::steps_after(read.source, key);
    for step in steps[1..].iter().rev() {
        let reply = fetch(step)?;
        habits.learn(read.source, |habits| habits.refuses_mixed_or = true);
        if !reply.rows.is_empty() {
            // It is no sign of the end that this part has few rows.
            return Ok(Reply { full: true, ..reply });
        }
    }
    fetch(&steps[0])
}

pub(super) fn fetch_past(read: &PagedRead<'_>, cursor: &Cursor) -> Result<Reply, Error> {
    let fetch = || fetch_after(read, &cursor.after);
    let reply = read.early.map_or_else(fetch, |early| early.past(read, cursor, fetch))?;
    if !is_sorted(read.source, &reply.rows, &read.source.key) {
        return Err(read.misled("the rows of a reply are not in the order of their keys"));
    }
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
