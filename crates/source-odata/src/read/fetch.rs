//! Fetches one chunk: about a page's worth of rows, from as many requests as that takes.

use duebridge_engine::Error;
use duebridge_engine::source::Read;
use duebridge_engine::store::Store;

use super::foreign;
use super::phases::{Fetch, Place, Position};
use super::query::{Selection, entity_query};
use super::queue::{self, Lookup};
use crate::{Client, Cursor, EntityQuery, ErrorKind, Filter, Rows};

/// Bounds a chunk's time when pages are small.
const MAX_ROUNDS: usize = 20;
/// More keys than a URL has room for.
const KEYS_PER_REQUEST: usize = 160;

impl From<crate::Error> for Error {
    fn from(error: crate::Error) -> Self {
        match error.kind() {
            ErrorKind::Authentication => Self::Logon(error.to_string()),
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
    let is_widened = fetch == Fetch::Rows && foreign::has_any(read, selection)?;
    let all_codes = Selection { sap: selection.sap.clone(), company_codes: Vec::new() };
    let mut fetcher = Fetcher {
        client,
        query: entity_query(read.raw(), fetch, from.lacking()),
        filter: if is_widened { &all_codes } else { selection }.filter(read, fetch),
        parts: Vec::new(),
    };
    let mut next = from.position.clone();
    for _ in 0..MAX_ROUNDS {
        next = match queue::keyspace(read.raw(), fetch) {
            Some(queue) => fetcher.by_key(read.run.pool.store(), &queue, &next)?,
            None => fetcher.page(next)?,
        };
        // A page of whole documents is a little short of the page size.
        if next == Position::End
            || fetcher.parts.iter().map(Rows::len).sum::<usize>() * 2 > selection.sap.page_size
        {
            break;
        }
    }
    if is_widened {
        let known = |rows| foreign::known(read, selection, rows, &fetcher.query.fields, from.lacking());
        fetcher.parts = fetcher.parts.into_iter().map(known).collect::<Result<_, _>>()?;
    }
    Ok((fetcher.parts, next))
}

struct Fetcher<'a> {
    client: &'a Client,
    query: EntityQuery,
    filter: Option<Filter>,
    parts: Vec<Rows>,
}

impl Fetcher<'_> {
    fn page(&mut self, position: Position) -> Result<Position, Error> {
        let cursor = if let Position::Page(cursor) = position { cursor } else { Cursor::default() };
        let page = self.client.page(&self.query, self.filter.as_ref(), &cursor)?;
        self.parts.extend(page.parts);
        Ok(page.next.map_or(Position::End, Position::Page))
    }

    /// Reads all rows of as many queued keys as fit into one URL.
    fn by_key(&mut self, store: &dyn Store, queue: &str, position: &Position) -> Result<Position, Error> {
        let mut entries = store.scan(queue, "", position.key(), KEYS_PER_REQUEST)?;
        let mut last = entries.len() < KEYS_PER_REQUEST;
        let lookups = entries
            .iter()
            .map(|(_, bytes)| serde_json::from_slice(bytes))
            .collect::<Result<Vec<Lookup>, _>>()?;
        let filter = loop {
            let keys = Filter::Or(lookups[..entries.len()].iter().map(Lookup::filter).collect());
            let filter = Filter::And(self.filter.iter().cloned().chain([keys]).collect());
            if entries.len() <= 1 || self.client.fits(&self.query, &filter) {
                break filter;
            }
            entries.truncate(entries.len() * 7 / 8);
            last = false;
        };
        let mut cursor = Some(Cursor::default()).filter(|_| !entries.is_empty());
        while let Some(at) = cursor {
            let page = self.client.page(&self.query, Some(&filter), &at)?;
            self.parts.extend(page.parts);
            cursor = page.next;
        }
        Ok(entries.pop().filter(|_| !last).map_or(Position::End, |(key, _)| Position::After(key)))
    }
}
