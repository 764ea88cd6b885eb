//! Turns the pages of one fetch into a batch for the engine.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use duebridge_engine::source::{Batch, Cursor, Read, Reply};
use duebridge_engine::store::WriteBatch;
use duebridge_engine::{Content, Error};

use super::convert::{PageRecords, grouped_updates};
use super::phases::{Fetch, Phase, Place, Position, odata};
use super::query::Selection;
use super::queue::{self, Lookup, document_key};
use super::{lookups, reconcile};
use crate::{Field, Rows};

pub(super) struct Pages {
    pub selection: Arc<Selection>,
    pub fetch: Fetch,
    /// Where the read stood before.
    pub place: Place,
    pub parts: Vec<Rows>,
    pub next: Position,
}

/// The first line of a reply's bytes: the next position, and each body's length with the rows that are taken of it.
type Header = (Position, Vec<(usize, Range<usize>)>);

impl Pages {
    pub(super) fn restore(&mut self, bytes: &[u8], fields: &[Field]) -> Result<(), Error> {
        let (header, mut bodies) =
            bytes.split_at(memchr::memchr(b'\n', bytes).ok_or_else(Error::damaged)? + 1);
        let (next, parts): Header = serde_json::from_slice(header)?;
        self.next = next;
        for (length, rows) in parts {
            let body = bodies.split_off(..length).ok_or_else(Error::damaged)?;
            self.parts.push(Rows::parse(body.to_vec(), fields, rows)?);
        }
        Ok(())
    }

    fn cursor(&self) -> Cursor {
        Cursor::of(&self.place.clone().moved(Phase::Fetch(self.fetch), self.next.clone()))
    }

    /// Rows to be merged. `answered` are the entries of the fetch queue that they were asked for by.
    fn load<'a>(
        &'a self,
        read: &'a Read,
        mut answered: Vec<(String, Lookup)>,
        records: &mut WriteBatch,
    ) -> Result<Content<'a>, Error> {
        answered.retain(|(_, lookup)| lookup.missed);
        if !answered.is_empty() {
            let numbers = self.parts.iter().flatten().filter_map(|row| row.text(odata(read.raw()).key[0]));
            let found: HashSet<String> = numbers.map(document_key).collect();
            answered.retain(|(key, _)| !found.contains(key));
        }
        let gone = reconcile::deleted_at_source(read, &self.selection, &answered)?;
        lookups::queue_rereads(read, &self.selection, &self.parts, records)?;
        if self.place.detects_deletes() && read.raw().has_whole_documents() {
            reconcile::note_seen_keys(read, &grouped_updates(read, &self.parts, |_, _| ())?, records)?;
        }
        Ok(Content::Records {
            raw_type: read.raw_type,
            records: Box::new(PageRecords::new(read.raw(), &self.parts)),
            gone,
        })
    }
}

impl Reply for Pages {
    fn following(&self) -> Option<Cursor> {
        (self.next != Position::End).then(|| self.cursor())
    }

    fn batch<'a>(&'a self, read: &'a Read) -> Result<Batch<'a>, Error> {
        let mut records = WriteBatch::default();
        let answered =
            queue::take_answered(read, self.fetch, &self.place.position, &self.next, &mut records)?;
        let content = match self.fetch {
            Fetch::Rows | Fetch::ByKey => self.load(read, answered, &mut records)?,
            Fetch::Scan => reconcile::compare(read, &self.selection, &self.parts, &mut records)?,
            Fetch::Discover | Fetch::ByField => {
                let list = records.then(&queue::by_key(read.raw()));
                for row in self.parts.iter().flatten() {
                    Lookup::document(read.raw(), row.text(0).unwrap_or_default()).put_document(list);
                }
                Content::Nothing
            }
        };
        Ok(Batch { content, cursor: self.cursor(), records })
    }

    fn to_bytes(&self) -> Vec<u8> {
        let header: Header =
            (self.next.clone(), self.parts.iter().map(|rows| (rows.body().len(), rows.range())).collect());
        let mut bytes = format!("{}\n", serde_json::json!(header)).into_bytes();
        self.parts.iter().for_each(|rows| bytes.extend_from_slice(rows.body()));
        bytes
    }
}
