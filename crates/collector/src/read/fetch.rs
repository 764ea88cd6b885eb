//! Fetches one unit: about a page's worth of rows, from as many requests as that takes.

use std::sync::Arc;

use duebridge_engine::store::Store;
use duebridge_source_odata::{Client, Cursor, Filter, Rows, Source};

use super::pages::Shelf;
use super::wanted::Wanted;
use crate::RunError;
use crate::state::Position;

/// Bounds a unit's time when pages are small.
const MAX_ROUNDS: usize = 20;
/// More keys than a URL has room for.
const KEYS_PER_REQUEST: usize = 160;

pub(super) struct Fetcher {
    pub sap: Arc<Client>,
    pub store: Arc<dyn Store>,
    pub source: Source,
    pub filter: Option<Filter>,
    /// For a read by key, the space that lists the keys.
    pub wanted: Option<String>,
    /// How many rows make a unit.
    pub enough: usize,
    pub shelf: Option<Shelf>,
}

pub(super) struct Fetched {
    pub parts: Vec<Rows>,
    /// Their names in the archive, if they were put there.
    pub pages: Vec<String>,
    pub next: Position,
}

impl Fetcher {
    pub(super) fn fetch(&self, position: &Position, load: u64) -> Result<Fetched, RunError> {
        let (mut parts, mut next) = (Vec::<Rows>::new(), position.clone());
        for _ in 0..MAX_ROUNDS {
            next = match &self.wanted {
                Some(space) => self.by_key(space, &next, &mut parts)?,
                None => self.page(&next, &mut parts)?,
            };
            // A page of whole documents is a little short of `enough`.
            if next == Position::End || parts.iter().map(Rows::len).sum::<usize>() * 2 > self.enough {
                break;
            }
        }
        parts.retain(|rows| !rows.is_empty());
        let mut pages = Vec::new();
        if let Some(shelf) = &self.shelf {
            for (part, rows) in parts.iter().enumerate() {
                pages.push(shelf.put(load, part, rows, &self.sap)?);
            }
        }
        Ok(Fetched { parts, pages, next })
    }

    fn page(&self, position: &Position, parts: &mut Vec<Rows>) -> Result<Position, RunError> {
        let cursor = if let Position::Page(cursor) = position { cursor.clone() } else { Cursor::default() };
        let page = self.sap.page(&self.source, self.filter.as_ref(), &cursor)?;
        parts.extend(page.parts);
        Ok(page.next.map_or(Position::End, Position::Page))
    }

    /// Reads all rows of as many wanted keys as fit into one URL.
    fn by_key(&self, space: &str, position: &Position, parts: &mut Vec<Rows>) -> Result<Position, RunError> {
        let mut entries = self.store.scan(space, "", position.key(), KEYS_PER_REQUEST)?;
        let mut last = entries.len() < KEYS_PER_REQUEST;
        let wanted = entries
            .iter()
            .map(|(_, bytes)| serde_json::from_slice(bytes))
            .collect::<Result<Vec<Wanted>, _>>()?;
        let filter = loop {
            let keys = Filter::Or(wanted[..entries.len()].iter().map(Wanted::filter).collect());
            let filter = Filter::And(self.filter.iter().cloned().chain([keys]).collect());
            if entries.len() <= 1 || self.sap.fits(&self.source, &filter) {
                break filter;
            }
            entries.truncate(entries.len() * 7 / 8);
            last = false;
        };
        let mut cursor = Some(Cursor::default()).filter(|_| !entries.is_empty());
        while let Some(at) = cursor {
            let page = self.sap.page(&self.source, Some(&filter), &at)?;
            parts.extend(page.parts);
            cursor = page.next;
        }
        Ok(entries.pop().filter(|_| !last).map_or(Position::End, |(key, _)| Position::After(key)))
    }
}
