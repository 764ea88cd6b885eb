//! The compact binary form of stored values: variable-length integers, and a tag byte for each value.

use std::sync::Arc;

use compact_str::CompactString;
use jiff::Timestamp;
use jiff::civil::Date;
use rust_decimal::Decimal;

use crate::Value;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("a stored record is damaged")]
pub struct Damaged;

const ABSENT: u8 = 0;
const NULL: u8 = 1;
const FALSE: u8 = 2;
const TRUE: u8 = 3;
const INTEGER: u8 = 4;
const DECIMAL: u8 = 5;
const DATE: u8 = 6;
const TIMESTAMP: u8 = 7;
const TEXT: u8 = 8;
const LIST: u8 = 9;
const RECORD: u8 = 10;
const BAD: u8 = 11;
/// This tag plus n is text of n bytes.
const SHORT_TEXT: u8 = 32;
const MAX_DEPTH: usize = 128;

#[inline(always)]
pub fn put_number(mut number: u64, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

#[inline(always)]
pub fn put_signed(number: i64, out: &mut Vec<u8>) {
    put_number(((number << 1) ^ (number >> 63)) as u64, out);
}

#[inline(always)]
pub fn put_text(text: &str, out: &mut Vec<u8>) {
    put_number(text.len() as u64, out);
    out.extend_from_slice(text.as_bytes());
}

#[inline]
pub fn put_decimal(number: Decimal, out: &mut Vec<u8>) {
    let parts = number.unpack();
    out.push((parts.scale as u8) << 1 | u8::from(parts.negative));
    put_number(u64::from(parts.mid) << 32 | u64::from(parts.lo), out);
    put_number(parts.hi.into(), out);
}

pub(crate) fn put_values(values: &[Value], out: &mut Vec<u8>) {
    put_number(values.len() as u64, out);
    for value in values {
        put_value(value, out);
    }
}

#[inline(always)]
pub fn put_value(value: &Value, out: &mut Vec<u8>) {
    match value {
        Value::Absent => out.push(ABSENT),
        Value::Null => out.push(NULL),
        Value::Boolean(value) => out.push(if *value { TRUE } else { FALSE }),
        Value::Text(text) if text.is_empty() => out.push(SHORT_TEXT),
        Value::Text(text) if text.len() <= usize::from(u8::MAX - SHORT_TEXT) => {
            out.push(SHORT_TEXT + text.len() as u8);
            out.extend_from_slice(text.as_bytes());
        }
        Value::Text(text) => put_text(text, tagged(TEXT, out)),
        Value::Integer(number) => put_signed(*number, tagged(INTEGER, out)),
        Value::Decimal(number) => put_decimal(*number, tagged(DECIMAL, out)),
        Value::Date(date) => {
            let packed = i64::from(date.year()) << 9 | i64::from(date.month()) << 5 | i64::from(date.day());
            put_signed(packed, tagged(DATE, out));
        }
        Value::Timestamp(time) => {
            put_signed(time.as_second(), tagged(TIMESTAMP, out));
            put_signed(time.subsec_nanosecond().into(), out);
        }
        Value::List(values) => put_values(values, tagged(LIST, out)),
        Value::Record(values) => put_values(values, tagged(RECORD, out)),
        Value::Bad(reason) => put_text(reason, tagged(BAD, out)),
    }
}

fn tagged(tag: u8, out: &mut Vec<u8>) -> &mut Vec<u8> {
    out.push(tag);
    out
}

pub struct Reader<'a> {
    rest: &'a [u8],
    depth: usize,
}

impl<'a> Reader<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, depth: 0 }
    }

    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    #[inline(always)]
    pub fn bytes(&mut self, count: usize) -> Result<&'a [u8], Damaged> {
        let (taken, rest) = self.rest.split_at_checked(count).ok_or(Damaged)?;
        self.rest = rest;
        Ok(taken)
    }

    #[inline(always)]
    pub fn byte(&mut self) -> Result<u8, Damaged> {
        Ok(self.bytes(1)?[0])
    }

    #[inline(always)]
    pub fn number(&mut self) -> Result<u64, Damaged> {
        match self.rest {
            [byte @ ..0x80, rest @ ..] => {
                self.rest = rest;
                Ok(u64::from(*byte))
            }
            _ => self.long_number(),
        }
    }

    #[inline(always)]
    fn long_number(&mut self) -> Result<u64, Damaged> {
        let mut number = 0;
        for (index, &byte) in self.rest.iter().enumerate().take(10) {
            number |= u64::from(byte & 0x7f) << (7 * index);
            if byte < 0x80 {
                self.rest = &self.rest[index + 1..];
                return Ok(number);
            }
        }
        Err(Damaged)
    }

    /// How many of something follow, each at least a byte long.
    #[inline(always)]
    pub fn count(&mut self) -> Result<usize, Damaged> {
        usize::try_from(self.number()?).ok().filter(|&count| count <= self.rest.len()).ok_or(Damaged)
    }

    pub fn signed(&mut self) -> Result<i64, Damaged> {
        let number = self.number()?;
        Ok((number >> 1) as i64 ^ -((number & 1) as i64))
    }

    /// What [`put_text`] wrote, not checked to be text.
    #[inline(always)]
    pub fn counted_bytes(&mut self) -> Result<&'a [u8], Damaged> {
        let length = self.count()?;
        self.bytes(length)
    }

    #[inline]
    pub fn text(&mut self) -> Result<&'a str, Damaged> {
        let length = self.count()?;
        self.text_of(length)
    }

    #[inline]
    fn text_of(&mut self, length: usize) -> Result<&'a str, Damaged> {
        std::str::from_utf8(self.bytes(length)?).map_err(|_| Damaged)
    }

    #[inline(always)]
    pub fn decimal(&mut self) -> Result<Decimal, Damaged> {
        let head = self.byte()?;
        let (low, high) = (self.number()?, u32::try_from(self.number()?).map_err(|_| Damaged)?);
        let scale = Some(u32::from(head >> 1)).filter(|&scale| scale <= Decimal::MAX_SCALE).ok_or(Damaged)?;
        Ok(Decimal::from_parts(low as u32, (low >> 32) as u32, high, head & 1 == 1, scale))
    }

    pub fn values(&mut self) -> Result<Arc<[Value]>, Damaged> {
        self.depth += 1;
        let count = self.count()?;
        let mut intact = self.depth <= MAX_DEPTH;
        // Collecting a range straight into the `Arc` allocates once; collecting results would twice.
        let values = (0..count).map(|_| {
            let value = if intact { self.value() } else { Err(Damaged) };
            intact = value.is_ok();
            value.unwrap_or_default()
        });
        let values = values.collect();
        self.depth -= 1;
        if intact { Ok(values) } else { Err(Damaged) }
    }

    #[inline]
    pub fn value(&mut self) -> Result<Value, Damaged> {
        Ok(match self.byte()? {
            SHORT_TEXT => Value::Text(CompactString::default()),
            tag @ SHORT_TEXT.. => Value::text(self.text_of(usize::from(tag - SHORT_TEXT))?),
            ABSENT => Value::Absent,
            NULL => Value::Null,
            FALSE => Value::Boolean(false),
            TRUE => Value::Boolean(true),
            INTEGER => Value::Integer(self.signed()?),
            DECIMAL => Value::Decimal(self.decimal()?),
            DATE => {
                let packed = self.signed()?;
                let year = i16::try_from(packed >> 9).map_err(|_| Damaged)?;
                let date = Date::new(year, (packed >> 5 & 15) as i8, (packed & 31) as i8);
                Value::Date(date.map_err(|_| Damaged)?)
            }
            TIMESTAMP => {
                Value::Timestamp(Timestamp::new(self.signed()?, self.signed()? as i32).map_err(|_| Damaged)?)
            }
            TEXT => Value::text(self.text()?),
            LIST => Value::List(self.values()?),
            RECORD => Value::Record(self.values()?),
            BAD => Value::bad(self.text()?),
            _ => return Err(Damaged),
        })
    }
}
