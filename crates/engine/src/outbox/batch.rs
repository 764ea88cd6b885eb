//! A batch as the outbox stores it: the exact bytes to send, and what each row will mean once it is answered.

use std::ops::Range;

use duebridge_model::codec::{Damaged, Reader, put_number, put_signed, put_text};
use twox_hash::XxHash3_128;

use crate::ledger::StoredRow;
use crate::{Queued, RowState};

const FORMAT: u8 = 2;

/// Stored as the packed body, the packed list of its rows, then the first one's length in eight bytes and the format
/// in one. The journal keeps the two packed parts as they are.
pub(crate) struct StoredBatch {
    pub body: Vec<u8>,
    pub list: Vec<u8>,
    pub packed_body: Vec<u8>,
    pub packed_list: Vec<u8>,
}

/// The load that last changed a row's item. It is zero for a delete and for a block.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Origin {
    pub load: u64,
    /// In microseconds.
    pub time: i64,
}

pub(crate) struct Sent<'a> {
    pub key: &'a str,
    /// Where it stands in the body.
    pub range: Range<usize>,
    /// The row before the target's format was applied.
    pub json: &'a [u8],
    pub origin: Origin,
    /// Its state if it is accepted, without the JSON. A delete has nothing `accepted`.
    pub row: StoredRow<'a>,
    /// All that the list says of it.
    pub entry: &'a [u8],
}

pub(super) fn digest(bytes: &[u8]) -> String {
    format!("{:032x}", XxHash3_128::oneshot(bytes))
}

pub(crate) fn pack(bytes: &[u8]) -> Vec<u8> {
    zstd::bulk::compress(bytes, 1).expect("any bytes can be packed")
}

pub(crate) fn unpack(bytes: &[u8]) -> Result<Vec<u8>, Damaged> {
    zstd::decode_all(bytes).or(Err(Damaged))
}

/// Appends a row's entry to a list, up to its state. `json` is empty where the body has those very bytes.
pub(super) fn put_entry(key: &str, range: Range<usize>, json: &[u8], origin: Origin, list: &mut Vec<u8>) {
    put_text(key, list);
    for number in [range.start as u64, range.len() as u64, origin.load, json.len() as u64] {
        put_number(number, list);
    }
    list.extend_from_slice(json);
    put_signed(origin.time, list);
}

impl StoredBatch {
    pub(super) fn new(body: Vec<u8>, list: Vec<u8>) -> Self {
        Self { packed_body: pack(&body), packed_list: pack(&list), body, list }
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        let length = (self.packed_body.len() as u64).to_le_bytes();
        [&self.packed_body[..], &self.packed_list, &length, &[FORMAT]].concat()
    }

    /// `None` if these are not the batch's bytes.
    pub(super) fn open(bytes: &[u8], batch: &Queued) -> Option<Self> {
        let (parts, [length @ .., format]) =
            bytes.split_last_chunk::<9>().filter(|_| digest(bytes) == batch.digest)?;
        let (body, list) = parts.split_at_checked(usize::try_from(u64::from_le_bytes(*length)).ok()?)?;
        match *format {
            1 => Some(Self::new(body.to_vec(), list_of_format_1(list).ok()?)),
            FORMAT => Some(Self {
                body: unpack(body).ok()?,
                list: unpack(list).ok()?,
                packed_body: body.to_vec(),
                packed_list: list.to_vec(),
            }),
            _ => None,
        }
    }

    pub(crate) fn rows(&self) -> Result<Vec<Sent<'_>>, Damaged> {
        Sent::list(&self.list, &self.body)
    }
}

fn list_of_format_1(old: &[u8]) -> Result<Vec<u8>, Damaged> {
    let (mut reader, mut list) = (Reader::new(old), Vec::new());
    while !reader.rest().is_empty() {
        let (key, range) = (reader.text()?, reader.number()? as usize..reader.number()? as usize);
        put_entry(key, range, &[], Origin::default(), &mut list);
        list.extend_from_slice(StoredRow::read(&mut reader)?.bytes);
    }
    Ok(list)
}

impl<'a> Sent<'a> {
    /// Without the body, the rows may lack their JSON.
    pub(crate) fn list(list: &'a [u8], body: &'a [u8]) -> Result<Vec<Self>, Damaged> {
        let (mut reader, mut rows) = (Reader::new(list), Vec::with_capacity(list.len() / 64));
        while !reader.rest().is_empty() {
            let entry = reader.rest();
            let (key, start) = (reader.text()?, reader.number()? as usize);
            let range = start..start.saturating_add(reader.number()? as usize);
            let (load, json) = (reader.number()?, reader.counted_bytes()?);
            let json = if json.is_empty() { body.get(range.clone()).unwrap_or_default() } else { json };
            let (origin, row) = (Origin { load, time: reader.signed()? }, StoredRow::read(&mut reader)?);
            rows.push(Self {
                key,
                range,
                json,
                origin,
                row,
                entry: &entry[..entry.len() - reader.rest().len()],
            });
        }
        Ok(rows)
    }

    pub(crate) fn state(&self) -> Result<RowState, Damaged> {
        let mut state = self.row.state()?;
        state.open.iter_mut().for_each(|open| open.json = self.json.into());
        Ok(state)
    }

    /// Appends [its state](Self::state) as a ledger stores it. An open row's JSON comes last there.
    pub(super) fn encode_state(&self, out: &mut Vec<u8>) {
        match self.row.bytes.split_last().filter(|_| self.row.open.is_some()) {
            Some((_, without_json)) => {
                out.extend_from_slice(without_json);
                put_number(self.json.len() as u64, out);
                out.extend_from_slice(self.json);
            }
            None => out.extend_from_slice(self.row.bytes),
        }
    }
}
