//! Whether a read that has ended has brought all rows.
//!
//! SAP changes during a read, so a few rows less than it counts prove nothing: rows may have left ahead of the
//! cursor while others arrived behind it. A shortfall is therefore looked into before it fails the read.

use super::by_key::{fetch_past, past};
use super::cursor::Cursor;
use super::read::{PagedRead, compare};
use crate::checks::is_sorted;
use crate::connection::Patience;
use crate::query::{Amount, Ask, Condition};
use crate::{Error, ErrorKind, Paging, Rows};

/// How many rows at each end of a read are looked at again, by their position.
const LOOKED_AT: u64 = 64;
/// How many rows may have left and arrived without showing in the counts, besides one in a hundred.
const UNSEEN_CHANGES: u64 = 4;

/// `rows` have come, and `counted` is what SAP said at the start.
pub(super) fn confirm(read: &PagedRead<'_>, rows: u64, counted: Option<u64>) -> Result<(), Error> {
    let by_key = read.source.paging == Paging::Key;
    let Some(before) = counted else {
        let has_more = by_key && rows > 0 && sample(read, rows, 1)?.is_some_and(|more| !more.is_empty());
        return match if has_more { broken_option(read, rows)? } else { None } {
            Some(cause) => Err(shortfall(&format!("SAP has more than the {rows} rows that came"), cause)),
            None => Ok(()),
        };
    };
    if before <= rows {
        return Ok(());
    }
    let ask = Ask::Rows {
        condition: &read.condition,
        sorted: false,
        skip: 0,
        top: read.source.paging != Paging::Link,
    };
    let (reply, _) =
        read.connection.request(read.source, ask, Amount { page_size: 1, count: true }, Patience::Retries)?;
    let now = reply.count().unwrap_or(before);
    let missing = before.min(now).saturating_sub(rows);
    if missing == 0 {
        return Ok(());
    }
    let cause = if by_key { broken_option(read, rows)? } else { None };
    if cause.is_none() && now != before && missing <= now.abs_diff(before) + UNSEEN_CHANGES + rows / 100 {
        return Ok(());
    }
    let cause =
        cause.unwrap_or("may ignore $orderby, $filter or $skip, or leave rows out after it has counted them");
    Err(shortfall(&format!("SAP counts {now} rows, but only {rows} came"), cause))
}

fn shortfall(what: &str, cause: &str) -> Error {
    let message = format!(
        "paging does not work: {what}. The service {cause}. Have it corrected, or set the source's paging in the \
         variant to another of \"key\", \"skip\" and \"link\""
    );
    Error::new(ErrorKind::Incomplete, message)
}

/// `None` if the service takes no `$skip`.
fn sample(read: &PagedRead<'_>, skip: u64, top: u64) -> Result<Option<Rows>, Error> {
    match read.sample(skip, top as usize, Patience::Retries) {
        Err(error) if error.is_bad_query() => Ok(None),
        other => other.map(Some),
    }
}

/// Reads both ends by position, and says what the service does wrong if paging by key disagrees with that.
fn broken_option(read: &PagedRead<'_>, rows: u64) -> Result<Option<&'static str>, Error> {
    let (read, key) = (read.row_by_row(&Condition::Always), &read.source.key);
    for start in [0].into_iter().chain(rows.checked_sub(LOOKED_AT).filter(|&start| start > 0)) {
        let mut position = start;
        while position <= start + LOOKED_AT {
            let Some(reply) = sample(&read, position, 2 * LOOKED_AT)?.filter(|reply| reply.len() > 1) else {
                break;
            };
            if !is_sorted(read.source, &reply, key) {
                return Ok(Some("ignores $orderby"));
            }
            if position == start {
                let first = reply.clone().only(0..1);
                let after_first = past(&read, first.iter(), &Cursor::default())?.unwrap_or_default();
                let beyond = fetch_past(&read, &after_first)?.rows;
                let second =
                    reply.iter().find(|row| first.iter().any(|first| compare(first, *row, key).is_ne()));
                if second.is_some_and(|second| !beyond.iter().any(|row| compare(row, second, key).is_eq())) {
                    return Ok(Some(
                        "finds no rows after a key as it sends it, as when it drops leading zeros in replies and does \
                         not add them in a $filter",
                    ));
                }
            }
            // Replies overlap by a row, so that the order holds across them too.
            position += reply.len() as u64 - 1;
        }
    }
    Ok(None)
}
