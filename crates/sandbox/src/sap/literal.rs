//! Literals, each accepted only in the form that its field's type and the OData version prescribe.

use std::cmp::Ordering;

use jiff::civil::Date;
use rust_decimal::Decimal;

use super::gateway::Refusal;
use super::schema::{Cell, Kind, Version};

const BARE_LENGTH: usize = 10;

pub(super) enum Literal {
    Null,
    /// With its number, if it is spelt exactly as the service spells that number. Any other spelling
    /// equals no row, so a client that pads its keys wrongly finds nothing.
    Text(String, Option<u64>),
    Flag(bool),
    Date(Date),
    Amount(Decimal),
}

impl Kind {
    pub(super) fn max_length(self) -> Option<usize> {
        match self {
            Self::Text(length) | Self::Padded(length) => Some(length),
            Self::Bare => Some(BARE_LENGTH),
            _ => None,
        }
    }

    pub(super) fn width(self) -> usize {
        if let Self::Padded(width) = self { width } else { 0 }
    }

    fn spell(self, number: u64) -> String {
        format!("{number:0width$}", width = self.width())
    }
}

fn unquote(token: &str) -> Option<String> {
    let inner = token.strip_prefix('\'')?.strip_suffix('\'')?;
    (!inner.replace("''", "").contains('\'')).then(|| inner.replace("''", "'"))
}

fn day(text: &str) -> Option<Date> {
    text.parse().ok().filter(|_| text.len() == "2026-01-31".len())
}

fn midnight(token: &str) -> Option<Date> {
    let inner = unquote(token.strip_prefix("datetime")?)?;
    let (date, time) = inner.split_once('T')?;
    day(date).filter(|_| matches!(time, "00:00" | "00:00:00" | "00:00:00.000" | "00:00:00.0000000"))
}

fn decimal(text: &str) -> Option<Decimal> {
    Decimal::from_str_exact(text)
        .ok()
        .filter(|_| text.bytes().all(|c| c.is_ascii_digit() || b"-.".contains(&c)))
}

impl Literal {
    pub fn parse(token: &str, field: &str, kind: Kind, version: Version) -> Result<Self, Refusal> {
        if token == "null" {
            return Ok(Self::Null);
        }
        let (literal, form) = match (kind, version) {
            (Kind::Text(_) | Kind::Padded(_) | Kind::Bare, _) => {
                let text = unquote(token).filter(|text| Some(text.chars().count()) <= kind.max_length());
                let literal = text.map(|text| {
                    let number = text.parse().ok().filter(|number| kind.spell(*number) == text);
                    Self::Text(text, number)
                });
                (literal, "text in single quotes, no longer than its MaxLength")
            }
            (Kind::Flag, _) => (token.parse().ok().map(Self::Flag), "true or false"),
            (Kind::Date, Version::V2) => (midnight(token).map(Self::Date), "datetime'2026-01-31T00:00:00'"),
            (Kind::Date, Version::V4) => (day(token).map(Self::Date), "a date such as 2026-01-31"),
            (Kind::Amount, Version::V2) => {
                let digits = token.strip_suffix(['M', 'm']).or((!token.contains('.')).then_some(token));
                (digits.and_then(decimal).map(Self::Amount), "a decimal such as 12.50M")
            }
            (Kind::Amount, Version::V4) => (decimal(token).map(Self::Amount), "a decimal such as 12.50"),
            (Kind::DayStart | Kind::DayEnd, _) => (None, "no filter"),
        };
        literal.ok_or_else(|| Refusal::bad(format!("Invalid literal `{token}`: {field} takes {form}")))
    }

    /// How the cell stands to this literal. A null stands in no order to a value.
    pub fn order_of(&self, cell: Cell<'_>, kind: Kind) -> Option<Ordering> {
        match (cell, self) {
            (Cell::Null, Self::Null) => Some(Ordering::Equal),
            (Cell::Number(cell), Self::Text(_, Some(number))) => Some(cell.cmp(number)),
            (Cell::Number(cell), Self::Text(text, None)) => Some(kind.spell(cell).cmp(text)),
            (Cell::Text(cell), Self::Text(text, _)) => Some(cell.cmp(text)),
            (Cell::Flag(cell), Self::Flag(flag)) => Some(cell.cmp(flag)),
            (Cell::Date(cell), Self::Date(date)) => Some(cell.cmp(date)),
            (Cell::Amount(cell), Self::Amount(amount)) => Some(cell.cmp(amount)),
            _ => None,
        }
    }
}
