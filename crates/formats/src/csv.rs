//! CSV as spreadsheets and people write it.
//!
//! The `csv` crate takes a quote that is never closed for one long cell, which would load a cut-off file,
//! and does not see a quote after `, `. So rows are split here.

use std::borrow::Cow;
use std::io::{BufRead, Read};

use duebridge_model::{RawField, RawType};

use super::cells::{Cell, Ignored, field_named, field_names, trim};
use super::error::{Cause, InputError, MAX_ITEM_BYTES};
use super::text::Text;

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How far down the header may stand.
const TITLE_LINES: u64 = 100;
const TITLE_BYTES: usize = 256 << 10;
const HEADER_LINES: usize = 20;
/// As many as a spreadsheet has.
const MAX_COLUMNS: usize = 16_384;

pub(super) struct Header {
    line: u64,
    text: String,
    separator: u8,
    /// The field of each column, up to the last one with a name.
    fields: Vec<Option<usize>>,
    /// With the nameless columns at the end.
    width: usize,
}

enum Row<'a> {
    Empty,
    Cells(Vec<Cell<'a>>),
    /// It ends inside quotes, and goes on in the next line.
    Unfinished,
}

impl Header {
    /// The header is the line, among the first, that names the most fields.
    pub(super) fn find(text: &mut Text, raw: &RawType, ignored: &mut Ignored) -> Result<Self, InputError> {
        let Candidate { score, line, text, separator } = best_line(text, raw)?;
        if score == 0 {
            let (name, names) = (&raw.name, field_names(&raw.fields));
            let cause =
                format!("this is neither JSON nor CSV with a header for `{name}`; name the columns {names}");
            return Err(Cause::Unrecognized.at(1, cause));
        }
        let mut names = Vec::new();
        split(&text, separator, |name| names.push(trim(&name).to_owned())).map_err(|error| error.at(line))?;
        let width = names.len();
        while names.pop_if(|name| name.is_empty()).is_some() {}
        let mut fields = Vec::new();
        for name in &names {
            let field = field_named(&raw.fields, name);
            match field {
                None => ignored.note(name),
                Some(index) if fields.contains(&field) => {
                    let name = &raw.fields[index].from;
                    let cause = format!("two columns stand for `{name}`; remove or rename one");
                    return Err(Cause::Ambiguous.at(line, cause).in_column(name));
                }
                Some(_) => {}
            }
            fields.push(field);
        }
        if !text.ends_with('\n') && fields.contains(&None) {
            let cause = "the body is one line, so it is cut off or has lost its line ends; \
                         with curl, use `--data-binary @FILE` and not `-d`";
            return Err(Cause::Malformed.at(line, cause));
        }
        Ok(Self { line, text, separator, fields, width })
    }

    /// Calls `each` with the line, the text and the cells of every row below the header.
    pub(super) fn rows<E: From<InputError>>(
        &self,
        text: &mut Text,
        fields: &[RawField],
        mut each: impl FnMut(u64, &str, &[Cell<'_>]) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut lines =
            Lines { reader: text.reader().map_err(InputError::from)?, number: 0, row: String::new() };
        while lines.start_row()? {
            let line = lines.number;
            // Files that were joined repeat their header.
            while line > self.line && trim(&lines.row) != trim(&self.text) {
                match self.row(&lines.row, fields.len(), line)? {
                    Row::Empty => break,
                    Row::Cells(cells) => {
                        each(line, lines.row.trim_end_matches('\n'), &cells)?;
                        break;
                    }
                    Row::Unfinished => lines.close_quote(line, self.separator)?,
                }
            }
        }
        Ok(())
    }

    fn row<'a>(&self, row: &'a str, fields: usize, line: u64) -> Result<Row<'a>, InputError> {
        let mut cells = vec![Cell::Missing; fields];
        let (mut count, mut filled) = (0, 0);
        let outcome = split(row, self.separator, |text| {
            count += 1;
            let cell = Cell::written(text);
            if !matches!(cell, Cell::Missing) {
                filled = count;
                if let Some(Some(field)) = self.fields.get(count - 1) {
                    cells[*field] = cell;
                }
            }
        });
        match outcome {
            Err(SplitError::OpenQuote) => return Ok(Row::Unfinished),
            other => other.map_err(|error| error.at(line))?,
        }
        let remedy = match filled {
            0 => return Ok(Row::Empty),
            // Even an empty cell too many: a stray separator has then shifted the ones before it.
            _ if filled > self.fields.len() || count > self.width => {
                "put quotes around a value that holds the separator"
            }
            _ if count < self.fields.len() => {
                "the file is cut off, or a value with a line break lacks its quotes"
            }
            _ => return Ok(Row::Cells(cells)),
        };
        let named = if count == self.width { self.fields.len() } else { self.width };
        let cause = format!("the header in line {} has {named} cells, and this row has {count}", self.line);
        Err(Cause::Malformed.at(line, format!("{cause}; {remedy}")))
    }
}

/// What may be the header.
#[derive(Default)]
struct Candidate {
    /// How many fields it names.
    score: usize,
    /// Its last one.
    line: u64,
    text: String,
    separator: u8,
}

fn best_line(text: &mut Text, raw: &RawType) -> Result<Candidate, InputError> {
    let mut lines = Lines { reader: text.reader()?, number: 0, row: String::new() };
    let mut ends = vec![0];
    while lines.number < TITLE_LINES && lines.row.len() < TITLE_BYTES && lines.extend_row(lines.number + 1)? {
        ends.push(lines.row.len());
    }
    let mut best = Candidate::default();
    for first in 1..ends.len() {
        for separator in SEPARATORS {
            // A spreadsheet's heading may have line breaks in it.
            for last in (first..ends.len()).take(HEADER_LINES) {
                let (row, mut score) = (&lines.row[ends[first - 1]..ends[last]], 0);
                match split(row, separator, |name| {
                    score += usize::from(field_named(&raw.fields, trim(&name)).is_some())
                }) {
                    Err(SplitError::OpenQuote) => continue,
                    Ok(()) if score > best.score => {
                        best = Candidate { score, line: last as u64, text: row.to_owned(), separator };
                    }
                    _ => {}
                }
                break;
            }
        }
        if best.score > raw.fields.len() / 2 {
            break;
        }
    }
    Ok(best)
}

struct Lines<R> {
    reader: R,
    number: u64,
    row: String,
}

impl<R: BufRead> Lines<R> {
    fn start_row(&mut self) -> Result<bool, InputError> {
        self.row.clear();
        self.extend_row(self.number + 1)
    }

    fn extend_row(&mut self, start: u64) -> Result<bool, InputError> {
        let mut limited = (&mut self.reader).take((MAX_ITEM_BYTES - self.row.len()) as u64);
        let read = limited.read_line(&mut self.row);
        if limited.limit() == 0 {
            return Err(InputError::item_too_large(start, "a row"));
        }
        self.number += 1;
        Ok(read? > 0)
    }

    /// Adds lines until one ends outside of quotes. Each is looked at once, so that the time stays linear.
    fn close_quote(&mut self, start: u64, separator: u8) -> Result<(), InputError> {
        loop {
            let known = self.row.len();
            if !self.extend_row(start)? {
                return Err(SplitError::OpenQuote.at(start));
            }
            if split(&format!("\"{}", &self.row[known..]), separator, drop) != Err(SplitError::OpenQuote) {
                return Ok(());
            }
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum SplitError {
    OpenQuote,
    TextAfterQuote,
    TooWide,
}

impl SplitError {
    fn at(self, line: u64) -> InputError {
        let cause = match self {
            Self::OpenQuote => {
                "a quote opens here and is never closed; the file is cut off, or the quote is astray"
            }
            Self::TextAfterQuote => {
                "a quoted value goes on after its closing quote; double a quote inside a value"
            }
            Self::TooWide => "this row has more than 16,384 cells; check the file's line ends",
        };
        Cause::Malformed.at(line, cause)
    }
}

fn split<'a>(row: &'a str, separator: u8, mut each: impl FnMut(Cow<'a, str>)) -> Result<(), SplitError> {
    let mut rest = row.strip_suffix('\n').unwrap_or(row);
    for _ in 0..MAX_COLUMNS {
        let quoted = rest.trim_start_matches(' ').strip_prefix('"');
        let (inside, after) = quoted.map(unquote).transpose()?.unzip();
        rest = after.unwrap_or(rest);
        let end = rest.bytes().position(|byte| byte == separator);
        let outside = &rest[..end.unwrap_or(rest.len())];
        match inside {
            Some(_) if !trim(outside).is_empty() => return Err(SplitError::TextAfterQuote),
            Some(text) => each(text),
            None => each(outside.into()),
        }
        let Some(end) = end else { return Ok(()) };
        rest = &rest[end + 1..];
    }
    Err(SplitError::TooWide)
}

/// The value that follows an opening quote, and what follows its closing one.
fn unquote(text: &str) -> Result<(Cow<'_, str>, &str), SplitError> {
    let mut end = 0;
    let mut doubled = false;
    loop {
        end += memchr::memchr(b'"', &text.as_bytes()[end..]).ok_or(SplitError::OpenQuote)?;
        if text.as_bytes().get(end + 1) != Some(&b'"') {
            let value = if doubled { text[..end].replace("\"\"", "\"").into() } else { text[..end].into() };
            return Ok((value, &text[end + 1..]));
        }
        (end, doubled) = (end + 2, true);
    }
}
