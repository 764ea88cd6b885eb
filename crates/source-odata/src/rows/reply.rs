use std::fmt;
use std::ops::Range;

use duebridge_text::DecodeError;

use super::index::{Index, RowsError, Slot, Table};
use super::parser::Parser;
use crate::{Error, ErrorKind, Field, Kind};

/// One reply, and which of its rows count.
#[derive(Clone)]
pub struct Rows {
    body: String,
    gzip: Option<Vec<u8>>,
    index: Index,
    range: Range<usize>,
}

impl Rows {
    /// Rebuilds rows from an archived [`body`](Self::body) and its [`range`](Self::range).
    pub fn parse(body: Vec<u8>, fields: &[Field], range: Range<usize>) -> Result<Self, Error> {
        let rows = Self::parse_all(body, fields)?;
        if range.start > range.end || range.end > rows.len() {
            let found = rows.len();
            let message =
                format!("the page has {found} rows, not the rows {range:?}. Read it from SAP again");
            return Err(Error::new(ErrorKind::Reply, message));
        }
        Ok(rows.only(range))
    }

    /// Every row of a reply.
    pub fn parse_all(body: Vec<u8>, fields: &[Field]) -> Result<Self, Error> {
        Self::read(body, fields).map_err(|(error, _)| error.into())
    }

    /// A failure hands the body back, for what it may say instead.
    pub(crate) fn read(body: Vec<u8>, fields: &[Field]) -> Result<Self, (RowsError, Vec<u8>)> {
        if u32::try_from(body.len()).is_err() {
            return Err((RowsError::Foreign, body));
        }
        let body = match duebridge_text::decode(&body, duebridge_text::UTF_8) {
            Ok(text) => text,
            Err(_) if body.trim_ascii_start().starts_with(b"<") => return Err((RowsError::Foreign, body)),
            Err(DecodeError::CutOff { .. }) => return Err((RowsError::Broken { at: body.len() }, body)),
            Err(_) => return Err((RowsError::Encoding, body)),
        };
        match Parser::index(&body, fields) {
            Ok(index) => Ok(Self { range: 0..index.tables[0].rows as usize, index, body, gzip: None }),
            Err(error) => Err((error, body.into_bytes())),
        }
    }

    /// Some of the rows that count.
    pub(crate) fn only(self, part: Range<usize>) -> Self {
        Self { range: self.range.start + part.start..self.range.start + part.end, ..self }
    }

    pub(crate) fn with_gzip(self, gzip: Option<Vec<u8>>) -> Self {
        Self { gzip, ..self }
    }

    /// The [`body`](Self::body) in gzip, if it came so.
    pub fn gzip(&self) -> Option<&[u8]> {
        self.gzip.as_deref()
    }

    pub(crate) fn link(&self) -> Option<&str> {
        self.index.link.as_deref()
    }

    pub(crate) fn count(&self) -> Option<u64> {
        self.index.count
    }

    /// The rows for which `keep` holds. Nothing of the others stays in the [`body`](Self::body).
    pub fn retain(self, fields: &[Field], mut keep: impl FnMut(Row<'_>) -> bool) -> Result<Self, Error> {
        let kept: Vec<Row<'_>> = self.iter().filter(|row| keep(*row)).collect();
        if kept.len() == self.len() { Ok(self) } else { Self::written(kept, fields) }
    }

    /// A reply that holds the values of these rows, and nothing else.
    pub(crate) fn written<'a>(
        rows: impl IntoIterator<Item = Row<'a>>,
        fields: &[Field],
    ) -> Result<Self, Error> {
        let mut body = String::from(r#"{"value":"#);
        write_rows(&mut rows.into_iter(), fields, &mut body);
        Self::parse_all((body + "}").into_bytes(), fields)
    }

    /// The reply as it came, with the rows that do not count.
    pub fn body(&self) -> &[u8] {
        self.body.as_bytes()
    }

    pub fn range(&self) -> Range<usize> {
        self.range.clone()
    }

    pub fn len(&self) -> usize {
        self.range.len()
    }

    pub fn is_empty(&self) -> bool {
        self.range.is_empty()
    }

    /// Every row of the reply, also those that do not count.
    pub(crate) fn in_body(&self) -> Nested<'_> {
        Nested { range: 0..self.index.tables[0].rows as usize, ..self.iter() }
    }

    pub fn iter(&self) -> Nested<'_> {
        Nested { rows: self, table: &self.index.tables[0], range: self.range() }
    }

    /// The row at `position` among those that count.
    pub fn get(&self, position: usize) -> Option<Row<'_>> {
        self.iter().nth(position)
    }
}

fn write_rows(rows: &mut dyn Iterator<Item = Row<'_>>, fields: &[Field], out: &mut String) {
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    out.push('[');
    for (position, row) in rows.enumerate() {
        out.push_str(if position == 0 { "{" } else { ",{" });
        let given = fields.iter().enumerate().filter(|(at, _)| row.cell(*at) != Cell::Missing);
        for (position, (at, field)) in given.enumerate() {
            out.extend([if position == 0 { "" } else { "," }, &quoted(&field.name), ":"]);
            match (row.cell(at), &field.kind) {
                (Cell::Rows(mut nested), Kind::Nested(inner)) => write_rows(&mut nested, inner, out),
                (Cell::Text(text), _) => out.push_str(&quoted(text)),
                _ => out.push_str(row.text(at).unwrap_or("null")),
            }
        }
        out.push('}');
    }
    out.push(']');
}

/// Shows no values: they are debtors' details.
impl fmt::Debug for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rows").field("range", &self.range).finish_non_exhaustive()
    }
}

impl<'a> IntoIterator for &'a Rows {
    type Item = Row<'a>;
    type IntoIter = Nested<'a>;

    fn into_iter(self) -> Nested<'a> {
        self.iter()
    }
}

#[derive(Clone, Copy)]
pub struct Row<'a> {
    rows: &'a Rows,
    slots: &'a [Slot],
}

#[derive(Debug, Clone, PartialEq)]
pub enum Cell<'a> {
    /// This row lacks a field that others of the reply have.
    Missing,
    Null,
    Boolean(bool),
    /// The digits as they were sent.
    Number(&'a str),
    Text(&'a str),
    Rows(Nested<'a>),
}

impl<'a> Row<'a> {
    /// `field` is an index into the fields that this row was read with.
    #[inline(always)]
    pub fn cell(&self, field: usize) -> Cell<'a> {
        let Rows { body, index, .. } = self.rows;
        match self.slots.get(field).copied().unwrap_or(Slot::Missing) {
            Slot::Missing => Cell::Missing,
            Slot::Null => Cell::Null,
            Slot::Boolean(value) => Cell::Boolean(value),
            Slot::Number(start, end) => Cell::Number(&body[start as usize..end as usize]),
            Slot::Text(start, end) => Cell::Text(&body[start as usize..end as usize]),
            Slot::Decoded(start, end) => Cell::Text(&index.decoded[start as usize..end as usize]),
            Slot::Rows(table, start, end) => Cell::Rows(Nested {
                rows: self.rows,
                table: &index.tables[usize::from(table)],
                range: start as usize..end as usize,
            }),
        }
    }

    /// The cell if it is a text without escapes, as most are.
    #[inline(always)]
    pub fn plain_text(&self, field: usize) -> Option<&'a str> {
        match *self.slots.get(field)? {
            Slot::Text(start, end) if start == end => Some(""),
            Slot::Text(start, end) => self.rows.body.get(start as usize..end as usize),
            _ => None,
        }
    }

    /// A text, a number or a boolean as it was spelt.
    #[inline(always)]
    pub fn text(&self, field: usize) -> Option<&'a str> {
        self.plain_text(field).or_else(|| self.other_text(field))
    }

    #[inline(never)]
    fn other_text(&self, field: usize) -> Option<&'a str> {
        match self.cell(field) {
            Cell::Number(text) | Cell::Text(text) => Some(text),
            Cell::Boolean(value) => Some(if value { "true" } else { "false" }),
            _ => None,
        }
    }
}

/// Rows are equal when their cells are.
impl PartialEq for Row<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.slots.len() == other.slots.len()
            && (0..self.slots.len()).all(|at| self.cell(at) == other.cell(at))
    }
}

/// The rows of a reply, or of a nested field in one row.
#[derive(Clone)]
pub struct Nested<'a> {
    rows: &'a Rows,
    table: &'a Table,
    range: Range<usize>,
}

impl<'a> Nested<'a> {
    #[inline]
    fn row(&self, at: usize) -> Row<'a> {
        Row { rows: self.rows, slots: &self.table.slots[at * self.table.width..][..self.table.width] }
    }
}

impl<'a> Iterator for Nested<'a> {
    type Item = Row<'a>;

    #[inline]
    fn next(&mut self) -> Option<Row<'a>> {
        self.range.next().map(|at| self.row(at))
    }

    fn nth(&mut self, n: usize) -> Option<Row<'a>> {
        self.range.nth(n).map(|at| self.row(at))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.range.size_hint()
    }
}

impl DoubleEndedIterator for Nested<'_> {
    fn next_back(&mut self) -> Option<Self::Item> {
        self.range.next_back().map(|at| self.row(at))
    }
}

impl ExactSizeIterator for Nested<'_> {}

impl PartialEq for Nested<'_> {
    fn eq(&self, other: &Self) -> bool {
        Iterator::eq(self.clone(), other.clone())
    }
}

impl fmt::Debug for Nested<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} rows", self.len())
    }
}
