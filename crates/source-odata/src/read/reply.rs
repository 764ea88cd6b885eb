//! Turns the pages of one fetch into a batch for the engine.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use duebridge_engine::source::{Batch, Cursor, Read, Reply};
use duebridge_engine::store::WriteBatch;
use duebridge_engine::{Content, Error};
use duebridge_model::unpad;

use super::convert::{PageRecords, erased_debtors, grouped_updates};
use super::phases::{Fetch, Phase, Place, Position, odata, reads_debtor_whole, reads_whole};
use super::query::Selection;
use super::queue::{self, Lookup};
use super::{changes, lookups, reconcile, screen, seen, whole};
use crate::{Field, Rows};

pub(super) struct Pages {
    pub selection: Arc<Selection>,
    pub fetch: Fetch,
    /// Where the read stood before.
    pub place: Place,
    pub parts: Vec<Rows>,
    pub next: Position,
}

/// The first line of a reply's bytes: the next position, the place with what the fetch has learnt, and each body's length
/// with the rows that are taken of it.
type Header = (Position, Place, Vec<(usize, Range<usize>)>);

impl Pages {
    pub(super) fn restore(&mut self, bytes: &[u8], fields: &[Field]) -> Result<(), Error> {
        let (header, mut bodies) =
            bytes.split_at(memchr::memchr(b'\n', bytes).ok_or_else(Error::damaged)? + 1);
        let (next, place, parts): Header = serde_json::from_slice(header)?;
        (self.next, self.place) = (next, place);
        for (length, rows) in parts {
            let body = bodies.split_off(..length).ok_or_else(Error::damaged)?;
            self.parts.push(Rows::parse(body.to_vec(), fields, rows)?);
        }
        Ok(())
    }

    fn cursor(&self) -> Cursor {
        Cursor::of(&self.place.clone().moved(Phase::Fetch(self.fetch), self.next.clone()))
    }

    fn records<'a>(&'a self, read: &'a Read) -> PageRecords<'a> {
        PageRecords::new(read.raw(), &self.parts, self.place.lacking())
    }

    /// The documents among `asked` that did not come, and those that now belong to erased debtors alone.
    fn not_found(&self, read: &Read, asked: Vec<(String, Lookup)>) -> Result<Vec<(String, Lookup)>, Error> {
        let raw = read.raw();
        let erased = erased_debtors(read, &self.parts)?;
        if !raw.has_whole_documents() || (asked.is_empty() && erased.is_empty()) {
            return Ok(Vec::new());
        }
        let mut gone: BTreeMap<String, Lookup> = asked.into_iter().collect();
        let mut found = HashSet::new();
        for row in self.parts.iter().flatten() {
            let document = Lookup::document(
                raw,
                odata(raw).key.iter().map(|&index| row.text(index).unwrap_or_default()),
            );
            if raw
                .debtor
                .and_then(|index| row.text(index))
                .is_some_and(|id| erased.contains(unpad(id.trim())))
            {
                gone.insert(document.queue_key(raw), document);
            } else {
                found.insert(document.key());
            }
        }
        Ok(gone.into_iter().filter(|(_, lookup)| !found.contains(&lookup.key())).collect())
    }

    /// Rows to be merged. `answered` are the entries of the fetch queue that they were asked for by.
    fn load<'a>(
        &'a self,
        read: &'a Read,
        mut answered: Vec<(String, Lookup)>,
        place: &mut Place,
        records: &mut WriteBatch,
    ) -> Result<Content<'a>, Error> {
        let raw = read.raw();
        let pages = self.records(read);
        let mut gone = reconcile::under_old_keys(read, &answered)?;
        answered.retain(|(_, lookup)| lookup.is_gone_unless_found());
        place.overlooked += reconcile::overlooked(read, &self.selection, &pages, &answered);
        if let Position::Among { after, last, .. } = &self.next {
            let found = queue::note_found(read, (after.as_deref(), last), &pages, records)?;
            place.overlooked += reconcile::overlooked(read, &self.selection, &pages, &found);
        }
        let not_found = self.not_found(read, answered)?;
        gone.extend(reconcile::deleted_at_source(read, &self.selection, &not_found)?);
        gone.extend(whole::moved_to_erased(read, &pages)?);
        lookups::queue_rereads(read, &self.selection, &pages, records)?;
        screen::queue_newcomers(read, self.fetch, &pages, records)?;
        if (self.place.detects_deletes() && raw.has_whole_documents())
            || (self.fetch == Fetch::Rows && reads_whole(read))
        {
            seen::note(read, &grouped_updates(read, &pages, |_, _| ())?, records)?;
        }
        if reads_debtor_whole(read) {
            whole::note_brought(read, &grouped_updates(read, &pages, |_, _| ())?, records);
        }
        Ok(Content::Records { raw_type: read.raw_type, records: Box::new(pages), gone })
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
        let mut place = self.place.clone().moved(Phase::Fetch(self.fetch), self.next.clone());
        let content = match self.fetch {
            Fetch::Rows | Fetch::ByKey => self.load(read, answered, &mut place, &mut records)?,
            Fetch::Scan => reconcile::compare(read, &self.selection, &self.records(read), &mut records)?,
            Fetch::Window | Fetch::Reopened => changes::compare(
                read,
                &self.selection,
                (self.fetch, &self.place),
                &self.records(read),
                &mut records,
            )?,
            Fetch::Metadata | Fetch::Thin => Content::Nothing,
            Fetch::Gone => Content::Records {
                raw_type: read.raw_type,
                records: Box::new(Vec::new()),
                gone: whole::deletes(read, &self.place.position, &mut records)?,
            },
            Fetch::Discover | Fetch::ByField => {
                let list = records.then(&queue::by_key(read.raw()));
                for row in self.parts.iter().flatten() {
                    Lookup::document(read.raw(), (0..).map(|index| row.text(index).unwrap_or_default()))
                        .put_document(read.raw(), list);
                }
                Content::Nothing
            }
        };
        Ok(Batch { content, cursor: Cursor::of(&place), records })
    }

    fn to_bytes(&self) -> Vec<u8> {
        let header: Header = (
            self.next.clone(),
            self.place.clone(),
            self.parts.iter().map(|rows| (rows.body().len(), rows.range())).collect(),
        );
        let mut bytes = format!("{}\n", serde_json::json!(header)).into_bytes();
        self.parts.iter().for_each(|rows| bytes.extend_from_slice(rows.body()));
        bytes
    }
}
