//! Puts rows into batches.

use std::sync::Arc;

use duebridge_model::codec::{Damaged, Reader};
use duebridge_model::{RowType, Type};

use super::batch::{Origin, Sent, StoredBatch, put_entry};
use super::queued::{Cargo, Lane};
use crate::target::{Column, ColumnKind, Format, Framing, Shape};
use crate::{Queued, RowState};

/// After this many rows, their size is known well enough to grow once instead of a dozen times.
const SAMPLE: usize = 32;
/// A few huge rows at the start say little about the rest.
const MAX_ROOM: usize = 16 << 20;

/// One row to send.
pub(crate) struct Entry<'a> {
    pub key: &'a str,
    /// Its state once it is accepted. An open version's JSON is left empty.
    pub state: &'a RowState,
    pub json: &'a [u8],
    pub origin: Origin,
    /// The target has refused this very version before.
    pub is_known: bool,
}

#[derive(Default)]
struct Open {
    lane: Lane,
    body: Vec<u8>,
    list: Vec<u8>,
    rows: usize,
    /// Where it starts in the list.
    last_row: usize,
    suspect: bool,
}

/// Takes rows of one object, in the order of their items' keys.
pub(crate) struct BatchBuilder {
    format: Arc<dyn Format>,
    shape: Shape,
    of_rows: Framing,
    of_deletes: Framing,
    batch_size: usize,
    max_bytes: usize,
    batches: Vec<Open>,
    /// The batches that take more rows: of new ones, and of known ones.
    last: [Option<usize>; 2],
    formatted: Vec<u8>,
}

impl BatchBuilder {
    pub(crate) fn new(format: &Arc<dyn Format>, row: &RowType, batch_size: usize) -> Self {
        let shape = shape(row);
        let of_rows = format.framing(&shape);
        Self {
            of_deletes: format.delete_framing().unwrap_or_else(|| of_rows.clone()),
            of_rows,
            max_bytes: format.max_bytes().unwrap_or(usize::MAX),
            format: format.clone(),
            shape,
            batch_size,
            batches: Vec::new(),
            last: [None; 2],
            formatted: Vec::new(),
        }
    }

    pub(super) fn framing(&self, cargo: Cargo) -> &Framing {
        if cargo == Cargo::Deletes { &self.of_deletes } else { &self.of_rows }
    }

    /// Each batch's bytes, with its entry for the outbox. The entry has no sequence number, key or pass yet.
    pub(super) fn finish(mut self) -> Result<Vec<(Queued, StoredBatch)>, Damaged> {
        let batches = std::mem::take(&mut self.batches);
        let finish = |Open { lane, mut body, list, rows, last_row, suspect }| {
            body.extend_from_slice(&self.framing(lane.cargo).tail);
            let key_at = |at: usize| Reader::new(&list[at..]).text().map(str::to_owned);
            let (object, items) = (self.shape.object.clone(), (key_at(0)?, key_at(last_row)?));
            Ok((
                Queued { object, rows, items, lane, suspect, ..Queued::default() },
                StoredBatch::new(body, list),
            ))
        };
        batches.into_iter().map(finish).collect()
    }

    pub(crate) fn add(&mut self, entry: &Entry<'_>) {
        let cargo = match entry.state {
            RowState { accepted: None, .. } => Cargo::Deletes,
            RowState { stale_notice: true, .. } => Cargo::Blocks,
            _ => Cargo::Rows,
        };
        let mut formatted = std::mem::take(&mut self.formatted);
        formatted.clear();
        self.format.encode(&self.shape, entry.json, &mut formatted);
        let lane = Lane { cargo, is_known: entry.is_known };
        let open = self.append(lane, entry.key, &formatted, entry.json, entry.origin);
        entry.state.encode(&mut open.list);
        open.suspect |= entry.state.suspect;
        self.formatted = formatted;
    }

    pub(crate) fn add_delete(&mut self, key: &str, state: &RowState, is_known: bool) {
        let json = serde_json::json!({ "id": state.id, "deleted": true }).to_string();
        let state =
            &RowState { accepted: None, error: None, open: None, stale_notice: false, ..state.clone() };
        self.add(&Entry { key, state, json: json.as_bytes(), origin: Origin::default(), is_known });
    }

    /// Adds a row of another batch, whose body this is.
    pub(super) fn copy(&mut self, lane: Lane, row: &Sent<'_>, body: &[u8]) -> Result<(), Damaged> {
        let formatted = body.get(row.range.clone()).ok_or(Damaged)?;
        self.append(lane, row.key, formatted, row.json, row.origin).list.extend_from_slice(row.row.bytes);
        Ok(())
    }

    /// Has the next row begin a new batch.
    pub(super) fn close(&mut self) {
        self.last = [None; 2];
    }

    /// The row's state must follow in the list.
    fn append(&mut self, lane: Lane, key: &str, formatted: &[u8], json: &[u8], origin: Origin) -> &mut Open {
        let framing = if lane.cargo == Cargo::Deletes { &self.of_deletes } else { &self.of_rows };
        let has_room = |open: &Open| {
            let bytes = open.body.len() + framing.separator.len() + formatted.len() + framing.tail.len();
            open.lane == lane && open.rows < self.batch_size && bytes <= self.max_bytes
        };
        let last = &mut self.last[usize::from(lane.is_known)];
        let place = last.filter(|&place| has_room(&self.batches[place])).unwrap_or_else(|| {
            self.batches.push(Open { lane, body: framing.head.clone(), ..Open::default() });
            *last.insert(self.batches.len() - 1)
        });
        let open = &mut self.batches[place];
        if open.rows > 0 {
            framing.separator.iter().for_each(|&byte| open.body.push(byte));
        }
        let start = open.body.len();
        open.body.extend_from_slice(formatted);
        open.last_row = open.list.len();
        put_entry(
            key,
            start..open.body.len(),
            if json == formatted { &[] } else { json },
            origin,
            &mut open.list,
        );
        open.rows += 1;
        if open.rows == SAMPLE {
            let room =
                |length: usize| (length / SAMPLE * self.batch_size / 8 * 9).min(MAX_ROOM).min(self.max_bytes);
            open.body.reserve(room(open.body.len()));
            open.list.reserve(room(open.list.len()));
        }
        open
    }
}

/// A row type as a target's [`Format`] sees it.
pub fn shape(row: &RowType) -> Shape {
    let kind = |kind: &Type| match kind {
        Type::Any | Type::Text => ColumnKind::Text,
        Type::Integer => ColumnKind::Integer,
        Type::Decimal => ColumnKind::Decimal,
        Type::Date => ColumnKind::Date,
        Type::Timestamp => ColumnKind::Timestamp,
        Type::Boolean => ColumnKind::Boolean,
        Type::List(_) | Type::Map(_) | Type::Record(_) => ColumnKind::Nested,
    };
    let columns = row.columns().map(|(name, of)| Column { name: name.to_owned(), kind: kind(of) });
    Shape { object: row.name.clone(), columns: columns.collect() }
}
