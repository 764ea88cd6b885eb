//! A file of one raw type, read twice: first to find any error and the columns' conventions, then for its
//! values.

use std::ops::Range;

use duebridge_model::{Model, RawType, RawTypeId, Record, Stamp};

use super::cells::{Cell, CellBudget, Ignored, Parsed, Row, field_names};
use super::columns::{Columns, Conventions, Writer};
use super::error::{Cause, InputError};
use super::json;
use super::list::{List, ListHints, SkippedLines};
use super::text::{Text, starts_as_json};

/// A file that is known to be well-formed and unambiguous.
pub struct File<'a> {
    pub text: Text,
    raw_type: RawTypeId,
    raw: &'a RawType,
    /// JSON is none.
    list: Option<List<'a>>,
    columns: Columns<'a>,
    ignored: Ignored,
    pub skipped_lines: SkippedLines,
}

impl<'a> File<'a> {
    /// The content tells a list from JSON, since few senders set a `Content-Type` with care.
    pub fn survey(
        mut text: Text,
        model: &'a Model,
        raw_type: RawTypeId,
        conventions: &Conventions,
        hints: ListHints,
    ) -> Result<Self, InputError> {
        let raw = &model.raws[raw_type];
        let mut ignored = Ignored::default();
        let opening = text.opening()?;
        if opening.starts_with(b"<") {
            let cause = "this is XML or HTML; send IDocs to the feed's `idocs` route, and save a table as CSV or .xlsx";
            return Err(Cause::Unsupported.at(1, cause));
        }
        let is_list = !starts_as_json(&opening);
        let list = is_list.then(|| List::open(&mut text, raw, hints, &mut ignored)).transpose()?;
        let columns = Columns::new(&raw.fields, conventions, Writer::Person);
        let mut file =
            Self { text, raw_type, raw, list, columns, ignored, skipped_lines: SkippedLines::default() };
        if let Err(error) = file.survey_rows() {
            let Some(unquoted) = file.list.take().and_then(List::without_quoting) else { return Err(error) };
            file.list = Some(unquoted);
            file.columns = Columns::new(&raw.fields, conventions, Writer::Person);
            file.survey_rows().or(Err(error))?;
        }
        file.columns.settle()?;
        Ok(file)
    }

    fn survey_rows(&mut self) -> Result<(), InputError> {
        let mut any_field = false;
        self.skipped_lines = rows(&mut self.text, self.list.as_ref(), self.raw, &mut self.ignored, |row| {
            let cells = row.cells.unwrap_or_default();
            any_field = any_field || cells.iter().any(|cell| !matches!(cell, Cell::Missing));
            self.columns.survey(&cells, row.line);
            Ok::<_, InputError>(())
        })?;
        if self.list.is_none() && !any_field && !self.ignored.0.is_empty() {
            let cause = format!(
                "no object has a field of `{}`; send a bare array of objects with {}",
                self.raw.name,
                field_names(&self.raw.fields)
            );
            return Err(Cause::Unrecognized.at(1, cause));
        }
        Ok(())
    }

    /// Where a list's titles stand in the text, if one of them is wanted.
    pub fn titles(&mut self, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<Range<u64>>, InputError> {
        self.list.as_ref().map_or(Ok(Vec::new()), |list| list.titles(&mut self.text, is_wanted))
    }

    pub fn ignored_columns(&self) -> &[String] {
        &self.ignored.0
    }

    pub fn read<E: From<InputError>>(
        &mut self,
        mut each: impl FnMut(Parsed<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        rows(
            &mut self.text,
            self.list.as_ref(),
            self.raw,
            &mut self.ignored,
            |Row { line, start, source, cells }| {
                let content =
                    cells.map(|cells| (self.raw_type, self.columns.record(&cells))).map_err(str::to_owned);
                each(Parsed { line, start, source, content, stamp: Stamp::default(), identity: None })
            },
        )
        .map(drop)
    }
}

fn rows<E: From<InputError>>(
    text: &mut Text,
    list: Option<&List<'_>>,
    raw: &RawType,
    ignored: &mut Ignored,
    each: impl FnMut(Row<'_>) -> Result<(), E>,
) -> Result<SkippedLines, E> {
    match list {
        Some(list) => list.rows(text, ignored, each),
        None => json::rows(text, &raw.fields, ignored, each).map(|()| SkippedLines::default()),
    }
}

/// One JSON object, all of whose keys must be fields.
pub fn read_object(object: &str, raw: &RawType, conventions: &Conventions) -> Result<Record, String> {
    let mut ignored = Ignored::default();
    let cells = json::cells(object, &raw.fields, &mut ignored, &mut CellBudget::default())
        .map_err(|error| error.to_string())?;
    match ignored.0.first() {
        Some(name) => Err(format!("`{}` has no field `{name}`", raw.name)),
        None => Ok(Columns::new(&raw.fields, conventions, Writer::Handler).record(&cells)),
    }
}
