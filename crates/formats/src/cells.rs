//! What every reader gives: a cell for each field of the raw type, not yet typed.

use std::borrow::Cow;
use std::ops::Range;

use duebridge_model::{RawField, RawTypeId, Record, Stamp};

/// One record as the source sent it.
pub struct Parsed<'a> {
    /// Where it starts in the body.
    pub line: u64,
    /// The place of its first byte in the [`Text`](crate::Text).
    pub start: u64,
    /// Its text, which is kept if it is set aside.
    pub source: &'a str,
    /// Its raw type and fields, or why it has none.
    pub content: Result<(RawTypeId, Record), String>,
    pub stamp: Stamp,
    pub identity: Option<Identity>,
}

impl Parsed<'_> {
    pub fn span(&self) -> Range<u64> {
        self.start..self.start + self.source.len() as u64
    }

    /// Whether this is all that [`Text::without`](crate::Text::without) leaves of a JSON object or an IDoc.
    pub fn is_gap(&self) -> bool {
        matches!(self.source, "{}" | "<IDOC/>")
    }
}

/// What makes a second IDoc a duplicate. The number alone does not, since a copy of a system hands out the
/// same numbers again.
pub struct Identity {
    /// The sender, the client and the `DOCNUM`.
    pub number: String,
    /// A hash of the segments and the time.
    pub content: u64,
}

/// A row of a list or an object of JSON.
pub(super) struct Row<'a> {
    pub line: u64,
    pub start: u64,
    pub source: &'a str,
    /// One for each field, or why the row is set aside.
    pub cells: Result<Vec<Cell<'a>>, &'static str>,
}

/// Bounds the memory of one raw item. An empty segment takes a few bytes of text, but a cell for each field.
#[derive(Default)]
pub(super) struct CellBudget {
    spent: usize,
}

impl CellBudget {
    const CELLS: usize = 2_000_000;
    /// What a record costs besides its fields, in cells.
    const RECORD: usize = 6;

    /// The error is the cell that stands for the whole list.
    pub(super) fn take_record(&mut self, fields: &[RawField]) -> Result<(), Cell<'static>> {
        self.spent += fields.len() + Self::RECORD;
        match self.spent <= Self::CELLS {
            true => Ok(()),
            false => Err(Cell::Unreadable("has too many records for one raw item; send them in several")),
        }
    }
}

/// What a source has for one field.
#[derive(Debug, Clone, Default)]
pub(super) enum Cell<'a> {
    #[default]
    Missing,
    /// Absent, even where a missing field would clear.
    Keep,
    Clear,
    Text(Cow<'a, str>),
    /// A JSON number, whose mark is a point.
    Number(&'a str),
    Rows(Vec<Vec<Cell<'a>>>),
    /// Completes a sentence about the field.
    Unreadable(&'static str),
}

impl<'a> Cell<'a> {
    /// A cell of a file.
    pub(super) fn written(text: Cow<'a, str>) -> Self {
        match trim(&text) {
            "" => Self::Missing,
            word if word.eq_ignore_ascii_case("<clear>") => Self::Clear,
            _ => Self::Text(text),
        }
    }
}

pub(super) fn trim(text: &str) -> &str {
    match text.as_bytes() {
        [b'!'..=b'~', .., b'!'..=b'~'] => text,
        _ => text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\0' | '\u{feff}' | '\u{200b}')),
    }
}

/// Whether two names differ only in case, spaces and punctuation, as `Postal Code` and `postal_code` do.
pub fn same_name(a: &str, b: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase)
    }
    letters(a).eq(letters(b))
}

/// The field that a header or key stands for.
pub(super) fn field_named(fields: &[RawField], name: &str) -> Option<usize> {
    let exact = fields.iter().position(|field| field.from == name);
    exact.or_else(|| fields.iter().position(|field| same_name(&field.from, name)))
}

pub(super) fn field_names(fields: &[RawField]) -> String {
    fields.iter().map(|field| format!("`{}`", field.from)).collect::<Vec<_>>().join(", ")
}

/// The headers and keys that stand for no field, so that the sender can see a misspelt one.
#[derive(Debug, Default)]
pub(super) struct Ignored(pub Vec<String>);

impl Ignored {
    pub(super) fn note(&mut self, name: &str) {
        let name = &name[..name.floor_char_boundary(64)];
        if self.0.len() < 50 && !name.is_empty() && !self.0.iter().any(|known| known == name) {
            self.0.push(name.to_owned());
        }
    }
}
