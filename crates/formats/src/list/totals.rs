//! Tells the rows that a report adds, its totals and units, from the rows of data.

use duebridge_model::{RawField, RawKind, Type};

use super::dialect::Piece;
use super::header::{Header, filled};
use crate::cells::trim;

/// What SAP and spreadsheets write before a sum or a count, in English and German.
const WORDS: [&str; 24] = [
    "total",
    "totals",
    "subtotal",
    "grand",
    "overall",
    "sum",
    "result",
    "count",
    "rows",
    "records",
    "entries",
    "selected",
    "affected",
    "summe",
    "summen",
    "zwischensumme",
    "gesamt",
    "gesamtsumme",
    "ergebnis",
    "gesamtergebnis",
    "anzahl",
    "zeilen",
    "datensätze",
    "einträge",
];

/// Why a row is no raw item, if it is none.
pub(super) fn reason(row: &[Piece<'_>], header: &Header, known: &[RawField]) -> Option<&'static str> {
    let first = filled(row).next()?;
    if first.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let is_label = first.starts_with('*') || is_label(first);
    // SAP marks a total with stars alone. A word such as `Total` may be a name, if the row has other text.
    if first.bytes().all(|byte| byte == b'*')
        || is_label && texts(row, header, known).all(|text| text == first)
    {
        return Some("this row is a total");
    }
    let is_unit = |text: &str| text.starts_with('[') && text.ends_with(']');
    filled(row).all(is_unit).then_some("this row holds units")
}

/// Whether a cell is like `Summe:`, `1000 Total` or `(3 rows affected)`.
fn is_label(cell: &str) -> bool {
    let mut words = cell.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()).peekable();
    words.peek().is_some() && words.all(|word| WORDS.iter().any(|known| known.eq_ignore_ascii_case(word)))
}

/// The values in the columns of text fields, without what may be the currency of a sum.
fn texts<'a>(
    row: &'a [Piece<'_>],
    header: &'a Header,
    known: &'a [RawField],
) -> impl Iterator<Item = &'a str> {
    let is_text = |field: usize| matches!(known[field].kind, RawKind::Scalar(Type::Text));
    let is_currency = |text: &str| text.len() == 3 && text.bytes().all(|byte| byte.is_ascii_uppercase());
    (row.iter().zip(&header.fields))
        .filter(move |(_, field)| field.is_some_and(is_text))
        .map(|(piece, _)| trim(&piece.text))
        .filter(move |text| !text.is_empty() && !is_currency(text))
}
