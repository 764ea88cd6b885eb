//! Values as the compact JSON of a target's row.
//!
//! The usual values have writers of their own. With `serde_json` and `Display` in their place, a first run takes 13%
//! more instructions.

use std::sync::Arc;

use compact_str::CompactString;
use rust_decimal::Decimal;

use crate::{Type, Value};

/// What a short value is written into. Pieces of a fixed length are copied much faster than others, so this is
/// appended whole, and what was not needed is cut off again.
type Room = [u8; 32];

/// `,"name":`
#[derive(Debug)]
pub(crate) struct Label {
    text: String,
    /// With a [`Room`] after it, if both fit.
    padded: Option<[u8; 64]>,
}

impl Label {
    pub(crate) fn new(name: &str, kind: &Type) -> Self {
        let text = format!(",{}:", serde_json::Value::from(name));
        let padded = std::array::from_fn(|at| text.as_bytes().get(at).copied().unwrap_or(0));
        // An empty map has the same value as an empty list, and must not take that one's short way.
        Self { padded: Some(padded).filter(|_| text.len() <= 32 && !matches!(kind, Type::Map(_))), text }
    }

    /// Writes it, and then the value if that is short and simple. Says whether it was.
    #[inline(always)]
    pub(crate) fn write_with(&self, value: &Value, out: &mut Vec<u8>) -> bool {
        let start = out.len() + self.text.len();
        match &self.padded {
            Some(padded) => out.extend_from_slice(padded),
            None => out.extend_from_slice(self.text.as_bytes()),
        }
        let length = out[start..].first_chunk_mut().map_or(0, |room| write_short(value, room));
        out.truncate(start + length);
        length > 0
    }
}

/// Gives the length, or 0 for a value that is not among the usual ones.
#[inline(always)]
fn write_short(value: &Value, room: &mut Room) -> usize {
    let mut put = |bytes: &[u8]| {
        room[..bytes.len()].copy_from_slice(bytes);
        bytes.len()
    };
    match value {
        Value::Text(text) if !text.is_empty() => write_short_text(text, room),
        Value::Text(_) | Value::Absent | Value::Null => put(b"null"),
        Value::Boolean(true) => put(b"true"),
        Value::Boolean(false) => put(b"false"),
        Value::List(elements) if elements.is_empty() => put(b"[]"),
        Value::Decimal(number) => write_cents(number, room),
        Value::Date(date) if let Ok(year) = u16::try_from(date.year()) => {
            let two = |number: u16| PAIRS[usize::from(number)];
            let ([a, b], [c, d]) = (two(year / 100), two(year % 100));
            let ([e, f], [g, h]) = (two(date.month() as u16), two(date.day() as u16));
            put(&[b'"', a, b, c, d, b'-', e, f, b'-', g, h, b'"'])
        }
        _ => 0,
    }
}

#[inline(always)]
fn write_short_text(text: &str, room: &mut Room) -> usize {
    if !room[1..].first_chunk_mut().is_some_and(|room| copy_plain(text.as_bytes(), room)) {
        return 0;
    }
    (room[0], room[1 + text.len()]) = (b'"', b'"');
    text.len() + 2
}

/// For an amount with two places and under a million.
#[inline(always)]
fn write_cents(number: &Decimal, room: &mut Room) -> usize {
    let parts = number.unpack();
    if parts.scale != 2 || parts.hi | parts.mid != 0 || parts.lo >= 100_000_000 {
        return 0;
    }
    let pair = |unit: u32| u64::from(u16::from_le_bytes(PAIRS[(parts.lo / unit % 100) as usize]));
    let whole = pair(1_000_000) | pair(10_000) << 16 | pair(100) << 32;
    let zeros = ((whole ^ u64::from_le_bytes(*b"00000\0\0\0")).trailing_zeros() as usize / 8).min(5);
    let start = 1 + usize::from(parts.negative && parts.lo > 0);
    let point = start + 6 - zeros;
    room[..2].copy_from_slice(b"\"-");
    room[start..start + 8].copy_from_slice(&(whole >> (8 * zeros)).to_le_bytes());
    let [tens, ones] = PAIRS[parts.lo as usize % 100];
    room[point..point + 4].copy_from_slice(&[b'.', tens, ones, b'"']);
    point + 4
}

#[inline(always)]
pub(crate) fn write_text(text: &str, out: &mut Vec<u8>) {
    let start = out.len();
    out.extend_from_slice(&Room::default());
    let length = out.last_chunk_mut().map_or(0, |room| write_short_text(text, room));
    out.truncate(start + length);
    if length == 0 {
        // Writing a string into a vector cannot fail.
        let _ = serde_json::to_writer(out, text);
    }
}

const ONES: u64 = u64::from_le_bytes([1; 8]);
const HIGH: u64 = ONES << 7;

/// Each of one to seven bytes, once or more.
#[inline(always)]
fn short_word(bytes: &[u8]) -> u64 {
    let (low, high) = match (bytes.first_chunk(), bytes.last_chunk()) {
        (Some(first), Some(last)) => (*first, *last),
        _ => {
            let half = [bytes[0], bytes[0], bytes[bytes.len() / 2], bytes[bytes.len() - 1]];
            (half, half)
        }
    };
    u64::from(u32::from_le_bytes(low)) | u64::from(u32::from_le_bytes(high)) << 32
}

/// Not zero if some byte is below `limit`, which is at most 128.
#[inline(always)]
fn below(word: u64, limit: u8) -> u64 {
    word.wrapping_sub(ONES * u64::from(limit)) & !word & HIGH
}

#[inline(always)]
fn equal(word: u64, byte: u8) -> u64 {
    below(word ^ (ONES * u64::from(byte)), 1)
}

/// Copies a text to the start of `room`, and says whether it has 1 to 24 bytes that JSON needs no escape for.
#[inline(always)]
fn copy_plain(text: &[u8], room: &mut [u8; 24]) -> bool {
    let hits = |word| below(word, b' ') | equal(word, b'"') | equal(word, b'\\');
    let length = text.len();
    let mut word = |at: usize| {
        room[at..at + 8].copy_from_slice(&text[at..at + 8]);
        hits(text[at..].first_chunk().map_or(0, |word| u64::from_le_bytes(*word)))
    };
    match length {
        8..=16 => word(0) | word(length - 8) == 0,
        17..=24 => word(0) | word(8) | word(length - 8) == 0,
        4..8 => {
            [0, length - 4].into_iter().for_each(|at| room[at..at + 4].copy_from_slice(&text[at..at + 4]));
            hits(short_word(text)) == 0
        }
        1..4 => {
            [0, length / 2, length - 1].into_iter().for_each(|at| room[at] = text[at]);
            hits(short_word(text)) == 0
        }
        _ => false,
    }
}

/// `00` to `99`.
const PAIRS: [[u8; 2]; 100] = {
    let (mut pairs, mut number) = ([[0; 2]; 100], 0);
    while number < 100 {
        pairs[number as usize] = [b'0' + number / 10, b'0' + number % 10];
        number += 1;
    }
    pairs
};

/// Fails with the reason of a bad value.
pub(crate) fn write(value: &Value, kind: &Type, out: &mut Vec<u8>) -> Result<(), Arc<str>> {
    let mut room = Room::default();
    match (value, kind) {
        (Value::List(pairs), Type::Map(value_kind)) => {
            out.push(b'{');
            for (index, pair) in pairs.iter().map(Value::parts).enumerate() {
                if index > 0 {
                    out.push(b',');
                }
                write_text(crate::field(pair, 0).as_str(), out);
                out.push(b':');
                write(crate::field(pair, 1), value_kind, out)?;
            }
            out.push(b'}');
        }
        _ if let length @ 1.. = write_short(value, &mut room) => out.extend_from_slice(&room[..length]),
        (Value::Bad(reason), _) => return Err(reason.clone()),
        (Value::Text(text), _) => write_text(text, out),
        (Value::Integer(number), _) if *kind != Type::Decimal => {
            out.extend_from_slice(number.to_string().as_bytes())
        }
        (Value::List(elements), Type::List(element_kind)) => {
            out.push(b'[');
            for (index, element) in elements.iter().enumerate() {
                if index > 0 {
                    out.push(b',');
                }
                write(element, element_kind, out)?;
            }
            out.push(b']');
        }
        (Value::Record(fields), Type::Record(record)) => {
            out.push(b'{');
            for (index, member) in record.members.iter().enumerate() {
                if index > 0 {
                    out.push(b',');
                }
                write_text(&member.name, out);
                out.push(b':');
                write(crate::field(fields, member.slot), &member.kind, out)?;
            }
            out.push(b'}');
        }
        _ => {
            let mut text = CompactString::default();
            value.write_text(&mut text);
            write_text(&text, out);
        }
    }
    Ok(())
}

impl Value {
    /// As it would stand in a row, with a bad value as `{"unreadable": reason}`.
    pub fn to_json(&self, kind: &Type) -> serde_json::Value {
        let mut out = Vec::new();
        match write(self, kind, &mut out) {
            Ok(()) => serde_json::from_slice(&out).unwrap_or_default(),
            Err(reason) => serde_json::json!({ "unreadable": &*reason }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn texts_are_written_as_serde_json_writes_them() {
        for character in (0..0x180).filter_map(char::from_u32) {
            for (before, after) in
                (0..26).flat_map(|before| (0..26 - before).map(move |after| (before, after)))
            {
                let text = format!("{}{character}{}", "x".repeat(before), "x".repeat(after));
                let mut written = Vec::new();
                write_text(&text, &mut written);
                assert_eq!(written, serde_json::to_vec(&text).unwrap());
            }
        }
    }

    #[test]
    fn decimals_and_dates_are_written_as_their_libraries_write_them() {
        let edges = (0..25).flat_map(|power| [-1, 0, 1, 23].map(|off| 10_i128.pow(power) + off));
        let numbers = edges.flat_map(|edge| [edge, -edge]).flat_map(|edge| {
            [0, 1, 2, 3, 28].map(|scale| Value::Decimal(Decimal::from_i128_with_scale(edge, scale)))
        });
        let days = [(0, 1, 1), (987, 6, 5), (2026, 12, 25), (9999, 12, 31), (-1, 1, 1)];
        let dates = days.map(|(year, month, day)| Value::Date(jiff::civil::date(year, month, day)));
        for value in numbers.chain(dates).chain([Value::Decimal(-Decimal::new(0, 2))]) {
            let mut text = String::new();
            value.write_text(&mut text);
            assert_eq!(value.to_json(&Type::Any), text);
        }
    }
}
