//! Neighbouring records, packed into one value. Every store keeps its records so.
//!
//! Records stand in key order: the key's length and the value's as varints, the key, the value.
//!
//! In SQLite, a block is a four-byte checksum and then its records. It is at most [`SIZE`] bytes long, or else holds a
//! single record. The other stores have the blocks of [`packed`](crate::packed).
//!
//! Since format 2, a zero byte and the records packed with LZ4 may stand in their place. No key has the length zero.

use twox_hash::XxHash3_64;

/// Before packing, which leaves about a quarter. A read by key unpacks a whole block.
pub(crate) const SIZE: usize = 8000;
const PACKED: u8 = 0;
const CHECKSUM: usize = 4;

/// A key and its value.
pub(crate) type Entry<'a> = (&'a [u8], &'a [u8]);

/// A value to put, or `None` to delete.
pub(crate) type Change<'a> = (&'a str, Option<&'a [u8]>);

#[derive(Debug)]
pub(crate) struct Damaged;

/// A block's records, in key order.
pub(crate) struct Entries<'a>(&'a [u8]);

impl<'a> Entries<'a> {
    /// A packed block is unpacked into `room`.
    pub fn of(block: &'a [u8], room: &'a mut [u8; SIZE]) -> Result<Self, Damaged> {
        match block.split_first_chunk().filter(|(stored, rest)| **stored == checksum(rest)).ok_or(Damaged)?.1
        {
            [PACKED, packed @ ..] => {
                let length = lz4_flex::block::decompress_into(packed, room).or(Err(Damaged))?;
                Ok(Self(&room[..length]))
            }
            records => Ok(Self(records)),
        }
    }

    /// Records without a checksum.
    pub fn plain(records: &'a [u8]) -> Self {
        Self(records)
    }

    #[inline]
    pub fn next(&mut self) -> Result<Option<Entry<'a>>, Damaged> {
        if self.0.is_empty() {
            return Ok(None);
        }
        let (key_length, value_length) = (take_length(&mut self.0)?, take_length(&mut self.0)?);
        let key = self.0.split_off(..key_length).ok_or(Damaged)?;
        Ok(Some((key, self.0.split_off(..value_length).ok_or(Damaged)?)))
    }

    pub fn all(mut self) -> Result<Vec<Entry<'a>>, Damaged> {
        std::iter::from_fn(|| self.next().transpose()).collect()
    }

    /// Calls `found(place, value)` for each of the sorted keys that has a record.
    #[inline]
    pub fn find<'k>(
        mut self,
        keys: impl Iterator<Item = &'k [u8]>,
        mut found: impl FnMut(usize, &[u8]),
    ) -> Result<(), Damaged> {
        let mut entry = self.next()?;
        for (place, wanted) in keys.enumerate() {
            while let Some((key, value)) = entry {
                let order = key.cmp(wanted);
                if order.is_eq() {
                    found(place, value);
                }
                if order.is_ge() {
                    break;
                }
                entry = self.next()?;
            }
        }
        Ok(())
    }
}

/// A block's records after sorted changes, or `None` if they are the same as before. `differs` is given the place of
/// each change and the value that it meets. Where it says no, that value stays.
pub(crate) fn merged<'a>(
    mut old: Option<Entries<'a>>,
    changes: &[Change<'a>],
    mut differs: impl FnMut(usize, Option<&[u8]>) -> Result<bool, Damaged>,
) -> Result<Option<Vec<Entry<'a>>>, Damaged> {
    let mut next_old = || old.as_mut().map_or(Ok(None), Entries::next);
    let mut entries = Vec::with_capacity(changes.len() + 64);
    let mut any_differs = false;
    let mut kept = next_old()?;
    for (place, &(key, value)) in changes.iter().enumerate() {
        let key = key.as_bytes();
        let mut before = None;
        while let Some(entry) = kept.filter(|entry| entry.0 <= key) {
            if entry.0 == key {
                before = Some(entry.1);
            } else {
                entries.push(entry);
            }
            kept = next_old()?;
        }
        let is_new = differs(place, before)?;
        any_differs |= is_new;
        entries.extend(if is_new { value } else { before }.map(|value| (key, value)));
    }
    while let Some(entry) = kept {
        entries.push(entry);
        kept = next_old()?;
    }
    Ok(any_differs.then_some(entries))
}

/// How records that outgrow a block are shared out.
#[derive(Clone, Copy)]
pub(crate) enum Split {
    /// Full blocks and a rest: at the end of a space, where the next keys will follow.
    Fill,
    /// Equal blocks: elsewhere, where a full block would shed a tiny one at each insert.
    Even,
}

/// Calls `emit(last_key, block)` for each block that `entries` make.
pub(crate) fn pack<E>(
    entries: &[Entry<'_>],
    split: Split,
    buffer: &mut Vec<u8>,
    mut emit: impl FnMut(&[u8], &[u8]) -> Result<(), E>,
) -> Result<(), E> {
    let enough = match split {
        Split::Fill => SIZE,
        Split::Even => {
            let total: usize = entries.iter().map(packed_size).sum();
            CHECKSUM + total.div_ceil(total.div_ceil(SIZE - CHECKSUM).max(1))
        }
    };
    buffer.clear();
    buffer.resize(CHECKSUM, 0);
    for (index, entry) in entries.iter().enumerate() {
        push_entry(buffer, entry);
        let next_fits = entries.get(index + 1).is_some_and(|next| buffer.len() + packed_size(next) <= SIZE);
        if !next_fits || buffer.len() >= enough {
            shrink(buffer);
            let sum = checksum(&buffer[CHECKSUM..]);
            buffer[..CHECKSUM].copy_from_slice(&sum);
            emit(entry.0, buffer)?;
            buffer.truncate(CHECKSUM);
        }
    }
    Ok(())
}

/// Packs the block's records, if that saves a tenth. An oversized block must stay longer than any other.
fn shrink(block: &mut Vec<u8>) {
    let mut room = [0; lz4_flex::block::get_maximum_output_size(SIZE)];
    if block.len() <= SIZE
        && let Ok(length) = lz4_flex::block::compress_into(&block[CHECKSUM..], &mut room)
        && length * 10 < (block.len() - CHECKSUM) * 9
    {
        block.truncate(CHECKSUM);
        block.push(PACKED);
        block.extend_from_slice(&room[..length]);
    }
}

pub(crate) fn packed_size((key, value): &Entry<'_>) -> usize {
    let with_length = |length: usize| length + 1 + (length | 1).ilog2() as usize / 7;
    with_length(key.len()) + with_length(value.len())
}

#[inline]
pub(crate) fn push_entry(buffer: &mut Vec<u8>, (key, value): &Entry<'_>) {
    push_length(buffer, key.len());
    push_length(buffer, value.len());
    buffer.extend_from_slice(key);
    buffer.extend_from_slice(value);
}

#[inline]
pub(crate) fn take_length(bytes: &mut &[u8]) -> Result<usize, Damaged> {
    let mut length = 0;
    for shift in [0, 7, 14, 21, 28] {
        let byte = *bytes.split_off_first().ok_or(Damaged)?;
        length |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(length);
        }
    }
    Err(Damaged)
}

#[inline]
pub(crate) fn push_length(buffer: &mut Vec<u8>, mut length: usize) {
    while length >= 0x80 {
        buffer.push(length as u8 | 0x80);
        length >>= 7;
    }
    buffer.push(length as u8);
}

/// SQLite checks its own structure but not the values, and a flipped digit here would be a wrong amount.
fn checksum(records: &[u8]) -> [u8; CHECKSUM] {
    (XxHash3_64::oneshot(records) as u32).to_le_bytes()
}
