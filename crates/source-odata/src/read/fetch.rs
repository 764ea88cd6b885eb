//! Fetches one chunk: about a page's worth of rows, from as many requests as that takes.

use duebridge_engine::Error;
use duebridge_engine::source::Read;

use super::by_key::ByKey;
use super::foreign;
use super::phases::{Fetch, Place, Position};
use super::query::{Selection, entity_query};
use super::queue;
use crate::{Client, Cursor, ErrorKind, Page, Rows};

/// Bounds a chunk's time when pages are small.
const MAX_ROUNDS: usize = 20;
/// Bounds its memory when rows are wide.
const ENOUGH_BYTES: usize = 2 << 20;

impl From<crate::Error> for Error {
    fn from(error: crate::Error) -> Self {
        match error.kind() {
            ErrorKind::Authentication => Self::Logon(error.to_string()),
            ErrorKind::OutOfTime => Self::OutOfTime,
            ErrorKind::Paging | ErrorKind::Incomplete => Self::Skipped(error.to_string()),
            _ => Self::Source(error.to_string()),
        }
    }
}

/// The chunk's rows, and where the one after it starts.
pub(super) fn chunk(
    client: &Client,
    read: &Read,
    selection: &Selection,
    fetch: Fetch,
    from: &Place,
) -> Result<(Vec<Rows>, Position), Error> {
    let is_widened = fetch == Fetch::Rows && foreign::may_be_stored(read, selection, from);
    let all_codes = Selection { sap: selection.sap.clone(), company_codes: Vec::new() };
    let query = entity_query(read.raw(), fetch, from.lacking());
    let filter = if is_widened { &all_codes } else { selection }.filter(read, fetch);
    let page_size = selection.sap.page_size;
    let (mut parts, mut next) = (Vec::new(), from.position.clone());
    let round = |from: Position, parts: &mut Vec<Rows>| match queue::keyspace(read.raw(), fetch) {
        Some(queue) => {
            let (store, is_out_of_time) = (read.run.pool.store(), &read.run.is_out_of_time);
            ByKey { client, query: &query, filter: filter.as_ref(), store, queue, page_size, is_out_of_time }
                .round(from, parts)
        }
        None => {
            let cursor = if let Position::Page(cursor) = from { cursor } else { Cursor::default() };
            let mut page = client.page(&query, filter.as_ref(), &cursor);
            if fetch == Fetch::Reopened {
                page = if_supported(page, &query.set);
            }
            let page = page?;
            parts.extend(page.parts);
            Ok(page.next.map_or(Position::End, Position::Page))
        }
    };
    for number in 0..MAX_ROUNDS {
        let kept = parts.len();
        match round(next.clone(), &mut parts) {
            // The rounds before it are saved, and the next step starts with this one.
            Err(Error::OutOfTime) if number > 0 => {
                parts.truncate(kept);
                break;
            }
            position => next = position?,
        }
        client.note_progress();
        // A page of whole documents is a little short of the page size.
        let is_full = parts.iter().map(Rows::len).sum::<usize>() * 2 > page_size
            || parts.iter().map(|rows| rows.body().len()).sum::<usize>() > ENOUGH_BYTES;
        if next == Position::End || is_full || (read.run.is_out_of_time)() {
            break;
        }
    }
    if is_widened {
        let known = |rows| foreign::known(read, selection, rows, &query.fields, from.lacking());
        parts = parts.into_iter().map(known).collect::<Result<_, _>>()?;
    }
    Ok((parts, next))
}

/// A service may show the field for resets, and yet fail on a filter on it, or ignore that. The delta has just worked.
fn if_supported(page: Result<Page, crate::Error>, set: &str) -> Result<Page, crate::Error> {
    let is_its_fault = |error: &crate::Error| error.is_bad_query() || matches!(error.status, Some(500 | 504));
    if page.as_ref().map_or_else(is_its_fault, |page| page.excluded > 0) {
        tracing::warn!(
            "SAP's {set} cannot be filtered on its field for resets, so a reset waits for the reconciliation"
        );
        return Ok(Page { next: None, ..page.unwrap_or_default() });
    }
    page
}
