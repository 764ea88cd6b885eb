//! A batch as the outbox stores it: the exact bytes to send, and what each row will mean once it is answered.

use std::ops::Range;
use std::sync::Arc;

use duebridge_model::codec::{Damaged, Reader, put_number, put_text};
use duebridge_model::{RowType, Type};
use twox_hash::XxHash3_128;

use crate::ledger::StoredRow;
use crate::target::{Column, ColumnKind, Format, Framing, Shape};
use crate::{Queued, RowState};

const FORMAT: u8 = 1;
/// After this many rows, their size is known well enough to grow once instead of a dozen times.
const SAMPLE: usize = 32;
/// A few huge rows at the start say little about the rest.
const MAX_ROOM: usize = 16 << 20;

/// The body, the list of its rows, then the body's length in eight bytes and the format in one.
pub(crate) struct StoredBatch {
    pub bytes: Vec<u8>,
    body_length: usize,
}

pub(crate) struct Sent<'a> {
    pub key: &'a str,
    /// Where it stands in the body.
    pub range: Range<usize>,
    /// Its state if it is accepted. A delete has nothing `accepted`.
    pub row: StoredRow<'a>,
}

pub(super) fn digest(bytes: &[u8]) -> String {
    format!("{:032x}", XxHash3_128::oneshot(bytes))
}

impl StoredBatch {
    pub(crate) fn open(bytes: Vec<u8>, batch: &Queued) -> Option<Self> {
        let (rest, [length @ .., FORMAT]) = bytes.split_last_chunk::<9>()? else { return None };
        let body_length =
            usize::try_from(u64::from_le_bytes(*length)).ok().filter(|&length| length <= rest.len())?;
        (digest(&bytes) == batch.digest).then_some(Self { bytes, body_length })
    }

    pub(crate) fn body(&self) -> &[u8] {
        &self.bytes[..self.body_length]
    }

    pub(crate) fn rows(&self) -> Result<Vec<Sent<'_>>, Damaged> {
        let (mut reader, mut rows) =
            (Reader::new(&self.bytes[self.body_length..self.bytes.len() - 9]), Vec::new());
        rows.reserve(reader.rest().len() / 64);
        while !reader.rest().is_empty() {
            let (key, range) = (reader.text()?, reader.number()? as usize..reader.number()? as usize);
            rows.push(Sent { key, range, row: StoredRow::read(&mut reader)? });
        }
        Ok(rows)
    }
}

#[derive(Default)]
struct Open {
    body: Vec<u8>,
    list: Vec<u8>,
    rows: usize,
    /// Where it starts in the list.
    last_row: usize,
    suspect: bool,
}

/// Puts rows of one object, in the order of their items' keys, into batches.
pub(crate) struct BatchBuilder {
    format: Arc<dyn Format>,
    shape: Shape,
    pub framing: Framing,
    batch_size: usize,
    batches: Vec<Open>,
}

impl BatchBuilder {
    pub(crate) fn new(format: &Arc<dyn Format>, row: &RowType, batch_size: usize) -> Self {
        let shape = shape(row);
        Self {
            framing: format.framing(&shape),
            format: format.clone(),
            shape,
            batch_size,
            batches: Vec::new(),
        }
    }

    /// Each batch's bytes, with its entry for the outbox. The entry has no sequence number, key or pass yet.
    pub(crate) fn finish(self) -> Result<Vec<(Queued, StoredBatch)>, Damaged> {
        let finish = |Open { body: mut bytes, list, rows, last_row, suspect }| {
            bytes.extend_from_slice(&self.framing.tail);
            let body_length = bytes.len();
            bytes.extend_from_slice(&list);
            bytes.extend_from_slice(&(body_length as u64).to_le_bytes());
            bytes.push(FORMAT);
            let key_at = |at: usize| Reader::new(&list[at..]).text().map(str::to_owned);
            let items = (key_at(0)?, key_at(last_row)?);
            let object = self.shape.object.clone();
            let batch = Queued { object, rows, digest: digest(&bytes), items, suspect, ..Queued::default() };
            Ok((batch, StoredBatch { bytes, body_length }))
        };
        self.batches.into_iter().map(finish).collect()
    }

    pub(crate) fn add(&mut self, key: &str, state: &RowState, json: &[u8]) {
        self.add_with(key, state, |format, shape, out| format.encode(shape, json, out));
    }

    pub(crate) fn add_delete(&mut self, key: &str, state: &RowState) {
        let json = serde_json::json!({ "id": state.id, "deleted": true }).to_string();
        self.add(
            key,
            &RowState { accepted: None, error: None, open: None, stale_notice: false, ..state.clone() },
            json.as_bytes(),
        );
    }

    pub(crate) fn add_with(
        &mut self,
        key: &str,
        state: &RowState,
        write: impl FnOnce(&dyn Format, &Shape, &mut Vec<u8>),
    ) {
        if self.batches.last().is_none_or(|open| open.rows >= self.batch_size) {
            self.batches.push(Open { body: self.framing.head.clone(), ..Open::default() });
        }
        let Some(Open { body, list, rows, last_row, suspect }) = self.batches.last_mut() else { return };
        if *rows > 0 {
            self.framing.separator.iter().for_each(|&byte| body.push(byte));
        }
        let start = body.len();
        write(&*self.format, &self.shape, body);
        *last_row = list.len();
        put_text(key, list);
        put_number(start as u64, list);
        put_number(body.len() as u64, list);
        state.encode(list);
        *suspect |= state.suspect;
        *rows += 1;
        if *rows == SAMPLE {
            let room = |length: usize| (length / SAMPLE * self.batch_size / 8 * 9).min(MAX_ROOM);
            body.reserve(room(body.len() + list.len()));
            list.reserve(room(list.len()));
        }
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
        Type::List(_) | Type::Record(_) => ColumnKind::Nested,
    };
    let columns = row.columns().map(|(name, of)| Column { name: name.to_owned(), kind: kind(of) });
    Shape { object: row.name.clone(), columns: columns.collect() }
}
