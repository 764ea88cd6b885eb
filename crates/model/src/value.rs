use std::cmp::Ordering;
use std::sync::Arc;

use compact_str::CompactString;
use jiff::Timestamp;
use jiff::civil::Date;
use rust_decimal::Decimal;

/// Stands between the parts of an item's key.
pub const KEY_SEPARATOR: char = '\u{1f}';
pub const MAX_KEY_BYTES: usize = 255;

/// Fields by slot. It may be shorter than its type, when it was stored before the model gained a field.
pub type Record = Arc<[Value]>;

/// With a tag of its own, since one that is hidden in a field's spare values is slower to read.
#[derive(Debug, Clone, Default, PartialEq)]
#[repr(u8)]
pub enum Value {
    /// Not given: what is stored stays.
    #[default]
    Absent,
    /// Given as empty: what is stored is cleared.
    Null,
    Boolean(bool),
    Integer(i64),
    Decimal(Decimal),
    Date(Date),
    Timestamp(Timestamp),
    Text(CompactString),
    List(Arc<[Value]>),
    Record(Record),
    /// Could not be read or computed, and so cannot whatever depends on it. The reason names fields, never
    /// their values.
    Bad(Arc<str>),
}

static ABSENT: Value = Value::Absent;

#[inline(always)]
pub fn field(record: &[Value], slot: usize) -> &Value {
    record.get(slot).unwrap_or(&ABSENT)
}

/// How many bytes JSON's escapes add to a text.
pub fn escape_bytes(text: &[u8]) -> usize {
    let added = |byte: &u8| match byte {
        b'"' | b'\\' | b'\n' | b'\r' | b'\t' => 1,
        ..b' ' => 5,
        _ => 0,
    };
    text.iter().map(added).sum()
}

/// An all-digit number without its leading zeros; other text as it is.
#[inline(always)]
pub fn unpad(text: &str) -> &str {
    if all_digits(text) { without_zeros(text) } else { text }
}

/// True for an empty text too.
#[inline]
pub(crate) fn all_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Digits without their leading zeros, but with their last digit.
#[inline]
pub(crate) fn without_zeros(digits: &str) -> &str {
    &digits[digits.bytes().position(|digit| digit != b'0').unwrap_or(digits.len().saturating_sub(1))..]
}

impl Value {
    #[inline(always)]
    pub fn text(text: &str) -> Self {
        Self::Text(CompactString::new(text))
    }

    pub fn bad(reason: &str) -> Self {
        Self::Bad(reason.into())
    }

    /// The text, or `""` for anything else.
    #[inline(always)]
    pub fn as_str(&self) -> &str {
        match self {
            Self::Text(text) => text,
            _ => "",
        }
    }

    /// A list's elements or a record's fields; nothing for anything else.
    #[inline(always)]
    pub fn parts(&self) -> &[Value] {
        match self {
            Self::List(parts) | Self::Record(parts) => parts,
            _ => &[],
        }
    }

    /// SAP has no null for text, so empty text is as empty as null.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        match self {
            Self::Absent | Self::Null => true,
            Self::Text(text) => text.is_empty(),
            _ => false,
        }
    }

    pub(crate) fn is_true(&self) -> bool {
        matches!(self, Self::Boolean(true))
    }

    #[inline]
    pub(crate) fn number(&self) -> Option<Decimal> {
        match self {
            Self::Integer(number) => Some(Decimal::from(*number)),
            Self::Decimal(number) => Some(*number),
            _ => None,
        }
    }

    /// The first reason why this value, or one inside it, is bad.
    pub fn fault(&self) -> Option<&Arc<str>> {
        match self {
            Self::Bad(reason) => Some(reason),
            Self::List(parts) | Self::Record(parts) => parts.iter().find_map(Self::fault),
            _ => None,
        }
    }

    /// A total order among values of one type, with the empty ones first.
    pub(crate) fn compare(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Text(a), Self::Text(b)) => a.cmp(b),
            (Self::Integer(a), Self::Integer(b)) => a.cmp(b),
            (Self::Boolean(a), Self::Boolean(b)) => a.cmp(b),
            (Self::Date(a), Self::Date(b)) => a.cmp(b),
            (Self::Timestamp(a), Self::Timestamp(b)) => a.cmp(b),
            (Self::List(a), Self::List(b)) | (Self::Record(a), Self::Record(b)) => {
                let unequal = a.iter().zip(b.iter()).map(|(a, b)| a.compare(b)).find(|order| order.is_ne());
                unequal.unwrap_or_else(|| a.len().cmp(&b.len()))
            }
            _ => match (self.number(), other.number()) {
                (Some(a), Some(b)) => a.cmp(&b),
                _ => other.is_empty().cmp(&self.is_empty()),
            },
        }
    }

    /// Appends a scalar as text.
    pub fn write_text(&self, out: &mut impl std::fmt::Write) {
        // Writing to a string cannot fail.
        let _ = match self {
            Self::Text(text) => out.write_str(text),
            Self::Boolean(value) => write!(out, "{value}"),
            Self::Integer(value) => write!(out, "{value}"),
            Self::Decimal(value) if value.is_zero() => write!(out, "{}", value.abs()),
            Self::Decimal(value) => write!(out, "{value}"),
            Self::Date(value) => write!(out, "{value}"),
            Self::Timestamp(value) => write!(out, "{value}"),
            _ => Ok(()),
        };
    }
}
