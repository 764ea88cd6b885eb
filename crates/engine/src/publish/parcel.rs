//! A batch as the outbox stores it: the exact bytes to send, and what each row will mean once it is answered.

use std::ops::Range;
use std::sync::Arc;

use duebridge_model::codec::{Damaged, Reader, put_number, put_text};
use duebridge_model::{RowType, Type};
use duebridge_ports::{Column, ColumnKind, Format, Framing, Shape};
use xxhash_rust::xxh3::xxh3_128;

use super::{Publisher, Queued};
use crate::{Error, RowState};

const FORMAT: u8 = 1;

/// The body, the list of its rows, then the body's length in eight bytes and the format in one.
#[derive(Clone)]
pub(super) struct Parcel {
    bytes: Arc<Vec<u8>>,
    body_length: usize,
}

pub(super) struct Sent<'a> {
    pub key: &'a str,
    /// Where it stands in the body.
    pub range: Range<usize>,
    /// Its state if it is accepted. A delete has nothing `accepted`.
    pub state: RowState,
}

fn digest(bytes: &[u8]) -> String {
    format!("{:032x}", xxh3_128(bytes))
}

impl Parcel {
    pub(super) fn open(bytes: Vec<u8>, batch: &Queued) -> Option<Self> {
        let (rest, [length @ .., FORMAT]) = bytes.split_last_chunk::<9>()? else { return None };
        let body_length =
            usize::try_from(u64::from_le_bytes(*length)).ok().filter(|&length| length <= rest.len())?;
        (digest(&bytes) == batch.digest).then(|| Self { bytes: Arc::new(bytes), body_length })
    }

    pub(super) fn body(&self) -> &[u8] {
        &self.bytes[..self.body_length]
    }

    pub(super) fn rows(&self) -> Result<Vec<Sent<'_>>, Damaged> {
        let (mut reader, mut rows) =
            (Reader::new(&self.bytes[self.body_length..self.bytes.len() - 9]), Vec::new());
        rows.reserve(reader.rest().len() / 64);
        while !reader.rest().is_empty() {
            let (key, range) = (reader.text()?, reader.number()? as usize..reader.number()? as usize);
            rows.push(Sent { key, range, state: RowState::decode(&mut reader)? });
        }
        Ok(rows)
    }
}

#[derive(Default)]
struct Open {
    body: Vec<u8>,
    list: Vec<u8>,
    rows: usize,
    first_item: String,
    last_item: String,
    suspect: bool,
}

/// Packs rows of one object, in the order of their items' keys, into batches.
pub(super) struct Packer {
    format: Arc<dyn Format>,
    shape: Shape,
    pub framing: Framing,
    batch_size: usize,
    batches: Vec<Open>,
}

impl Packer {
    pub(super) fn add(&mut self, key: &str, state: &RowState, json: &[u8]) {
        self.add_with(key, state, |format, shape, out| format.encode(shape, json, out));
    }

    pub(super) fn add_delete(&mut self, key: &str, state: &RowState) {
        let json = serde_json::json!({ "id": state.id, "deleted": true }).to_string();
        self.add(key, &RowState { accepted: None, trouble: None, ..state.clone() }, json.as_bytes());
    }

    pub(super) fn add_with(
        &mut self,
        key: &str,
        state: &RowState,
        write: impl FnOnce(&dyn Format, &Shape, &mut Vec<u8>),
    ) {
        if self.batches.last().is_none_or(|open| open.rows >= self.batch_size) {
            self.batches.push(Open {
                body: self.framing.head.clone(),
                first_item: key.to_owned(),
                ..Open::default()
            });
        }
        let Some(open) = self.batches.last_mut() else { return };
        if open.rows > 0 {
            open.body.extend_from_slice(&self.framing.separator);
        }
        let start = open.body.len();
        write(&*self.format, &self.shape, &mut open.body);
        put_text(key, &mut open.list);
        put_number(start as u64, &mut open.list);
        put_number(open.body.len() as u64, &mut open.list);
        state.encode(&mut open.list);
        key.clone_into(&mut open.last_item);
        open.suspect |= state.suspect;
        open.rows += 1;
        if open.rows == 16 {
            // By now the rows' size is known well enough to grow once instead of a dozen times.
            open.body.reserve((open.body.len() + open.list.len()) * self.batch_size / 14);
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

impl Publisher {
    pub(super) fn packer(&self, row_type: usize, batch_size: usize) -> Packer {
        let (format, shape) = (self.settings.format.clone(), shape(&self.model().rows[row_type]));
        Packer { framing: format.framing(&shape), format, shape, batch_size, batches: Vec::new() }
    }

    pub(super) fn blob_name(&self, batch: &Queued) -> String {
        format!("{}{:012}-{}", self.ledgers.spaces.outbox(), batch.sequence, batch.key)
    }

    /// Makes the batches' bytes durable. They count once a commit has put them into the outbox.
    pub(super) fn seal(&mut self, packer: Packer) -> Result<Vec<Queued>, Error> {
        let mut sealed = Vec::new();
        for Open { body: mut bytes, list, rows, first_item, last_item, suspect } in packer.batches {
            bytes.extend_from_slice(&packer.framing.tail);
            let body_length = bytes.len();
            bytes.extend_from_slice(&list);
            bytes.extend_from_slice(&(body_length as u64).to_le_bytes());
            bytes.push(FORMAT);
            self.state.last_sequence += 1;
            let (sequence, contents) = (self.state.last_sequence, digest(&bytes));
            // No lease has the holder of another, so not even a restored backup can give a key a second time.
            let key = digest(
                format!(
                    "{} {} {sequence} {contents}",
                    self.settings.lease.holder,
                    self.ledgers.spaces.name()
                )
                .as_bytes(),
            );
            let (object, items, pass) =
                (packer.shape.object.clone(), (first_item, last_item), self.state.pass);
            let batch = Queued {
                sequence,
                key,
                object,
                rows,
                digest: contents,
                items,
                pass,
                failed_passes: 0,
                suspect,
            };
            self.settings.outbox.put(&self.blob_name(&batch), &bytes)?;
            if self.settings.target.is_some() {
                self.sending.remember(sequence, Parcel { bytes: Arc::new(bytes), body_length });
            }
            sealed.push(batch);
        }
        Ok(sealed)
    }
}
