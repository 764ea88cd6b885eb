//! A file of one raw type, read twice: first to find any error and the columns' conventions, then for its
//! values.

use duebridge_model::{Model, RawType, RawTypeId, Record, Stamp};

use super::cells::{Cell, Ignored, Parsed, field_names};
use super::columns::{Columns, Conventions, Writer};
use super::csv::Header;
use super::error::{Cause, InputError};
use super::json;
use super::text::Text;

/// A file that is known to be well-formed and unambiguous.
pub struct File<'a> {
    text: Text,
    raw_type: RawTypeId,
    raw: &'a RawType,
    /// JSON has none.
    header: Option<Header>,
    columns: Columns<'a>,
    ignored: Ignored,
}

impl<'a> File<'a> {
    /// The content tells CSV from JSON, since few senders set a `Content-Type` with care.
    pub fn survey(
        mut text: Text,
        model: &'a Model,
        raw_type: RawTypeId,
        conventions: &Conventions,
    ) -> Result<Self, InputError> {
        let (raw, mut ignored) = (&model.raws[raw_type], Ignored::default());
        let header = match text.opening()?[..] {
            // A title or a header in brackets.
            [b'[', b'A'..=b'Z' | b'a'..=b'z', ..] => Some(Header::find(&mut text, raw, &mut ignored)?),
            [b'[' | b'{', ..] | [b'/', b'/' | b'*', ..] => None,
            [b'<', ..] => {
                let cause =
                    "this is XML or HTML; send IDocs to the feed's `idocs` route, and save a table as CSV";
                return Err(Cause::Unsupported.at(1, cause));
            }
            _ => Some(Header::find(&mut text, raw, &mut ignored)?),
        };
        let (mut columns, mut any_field) = (Columns::new(&raw.fields, conventions, Writer::Person), false);
        rows(&mut text, header.as_ref(), raw, &mut ignored, |line, _, cells| {
            any_field = any_field || cells.iter().any(|cell| !matches!(cell, Cell::Missing));
            columns.survey(cells, line);
            Ok::<_, InputError>(())
        })?;
        if header.is_none() && !any_field && !ignored.0.is_empty() {
            let (name, names) = (&raw.name, field_names(&raw.fields));
            let cause =
                format!("no object has a field of `{name}`; send a bare array of objects with {names}");
            return Err(Cause::Unrecognized.at(1, cause));
        }
        columns.settle()?;
        Ok(Self { text, raw_type, raw, header, columns, ignored })
    }

    pub fn ignored_columns(&self) -> &[String] {
        &self.ignored.0
    }

    pub fn read<E: From<InputError>>(
        &mut self,
        mut each: impl FnMut(Parsed<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        rows(&mut self.text, self.header.as_ref(), self.raw, &mut self.ignored, |line, source, cells| {
            let content = Ok((self.raw_type, self.columns.record(cells)));
            each(Parsed { line, source, content, stamp: Stamp::default(), identity: None })
        })
    }
}

fn rows<E: From<InputError>>(
    text: &mut Text,
    header: Option<&Header>,
    raw: &RawType,
    ignored: &mut Ignored,
    each: impl FnMut(u64, &str, &[Cell<'_>]) -> Result<(), E>,
) -> Result<(), E> {
    match header {
        Some(header) => header.rows(text, &raw.fields, each),
        None => json::rows(text, &raw.fields, ignored, each),
    }
}

/// One JSON object, all of whose keys must be fields.
pub fn read_object(object: &str, raw: &RawType, conventions: &Conventions) -> Result<Record, String> {
    let mut ignored = Ignored::default();
    let cells = json::cells(object, &raw.fields, &mut ignored).map_err(|error| error.to_string())?;
    match ignored.0.first() {
        Some(name) => Err(format!("`{}` has no field `{name}`", raw.name)),
        None => Ok(Columns::new(&raw.fields, conventions, Writer::Handler).record(&cells)),
    }
}
