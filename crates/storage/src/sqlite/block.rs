//! Neighbouring records, packed into one value.
//!
//! A block is a four-byte checksum and then records in key order: the key's length and the value's as
//! varints, the key, the value. It is at most [`SIZE`] bytes long, or else holds a single record.
//!
//! Since format 2, a zero byte and the records packed with LZ4 may stand in their place. No key has the length zero.

use twox_hash::XxHash3_64;

/// Before packing, which leaves about a quarter. A read by key unpacks a whole block.
pub(super) const SIZE: usize = 8000;
const PACKED: u8 = 0;
const CHECKSUM: usize = 4;

/// A key and its value.
pub(super) type Entry<'a> = (&'a [u8], &'a [u8]);

#[derive(Debug)]
pub(super) struct Damaged;

/// A block's records, in key order.
pub(super) struct Entries<'a>(&'a [u8]);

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

    #[inline]
    pub fn next(&mut self) -> Result<Option<Entry<'a>>, Damaged> {
        if self.0.is_empty() {
            return Ok(None);
        }
        let (key_length, value_length) = (self.length()?, self.length()?);
        let key = self.0.split_off(..key_length).ok_or(Damaged)?;
        Ok(Some((key, self.0.split_off(..value_length).ok_or(Damaged)?)))
    }

    #[inline]
    fn length(&mut self) -> Result<usize, Damaged> {
        let mut length = 0;
        for shift in [0, 7, 14, 21, 28] {
            let byte = *self.0.split_off_first().ok_or(Damaged)?;
            length |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(length);
            }
        }
        Err(Damaged)
    }
}

/// How records that outgrow a block are shared out.
#[derive(Clone, Copy)]
pub(super) enum Split {
    /// Full blocks and a rest: at the end of a space, where the next keys will follow.
    Fill,
    /// Equal blocks: elsewhere, where a full block would shed a tiny one at each insert.
    Even,
}

/// Calls `emit(last_key, block)` for each block that `entries` make.
pub(super) fn pack<E>(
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
    for (index, (key, value)) in entries.iter().enumerate() {
        push_length(buffer, key.len());
        push_length(buffer, value.len());
        buffer.extend_from_slice(key);
        buffer.extend_from_slice(value);
        let next_fits = entries.get(index + 1).is_some_and(|next| buffer.len() + packed_size(next) <= SIZE);
        if !next_fits || buffer.len() >= enough {
            shrink(buffer);
            let sum = checksum(&buffer[CHECKSUM..]);
            buffer[..CHECKSUM].copy_from_slice(&sum);
            emit(key, buffer)?;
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

fn packed_size((key, value): &Entry<'_>) -> usize {
    let with_length = |length: usize| length + 1 + (length | 1).ilog2() as usize / 7;
    with_length(key.len()) + with_length(value.len())
}

#[inline]
fn push_length(buffer: &mut Vec<u8>, mut length: usize) {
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
