//! How a row of text falls into cells.
//!
//! The `csv` crate takes a quote that is never closed for one long cell, which would load a cut-off file,
//! and does not see a quote after `, `. So rows are split here.

use std::borrow::Cow;
use std::num::NonZero;

use serde::{Deserialize, Serialize};
use unicode_width::UnicodeWidthChar;
use utoipa::ToSchema;

use crate::cells::trim;
use crate::error::{Cause, InputError, MAX_COLUMNS};

/// What a pool or a request states about its lists.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct ListHints {
    pub separator: Option<Separator>,
    pub header_line: Option<NonZero<u32>>,
    pub quoting: Option<Quoting>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Separator(pub(super) u8);

impl From<Separator> for String {
    fn from(separator: Separator) -> Self {
        char::from(separator.0).into()
    }
}

impl TryFrom<String> for Separator {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text.as_bytes() {
            b"\t" | b"\\t" | b"tab" => Ok(Self(b'\t')),
            &[byte] if byte.is_ascii_punctuation() && byte != b'"' => Ok(Self(byte)),
            _ => Err("must be `tab` or one punctuation mark other than a quote, such as `;`"),
        }
    }
}

/// Whether quotes enclose values, as in CSV, or are characters like any other, as in SAP's lists.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Quoting {
    Csv,
    None,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    Quoted,
    Unquoted,
    /// SAP GUI's unconverted list, whose rows stand between bars.
    Ruled,
    /// What [`crate::workbook`] writes: only text is quoted, and `\r` stands for a line break in it.
    Sheet,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Dialect {
    pub separator: u8,
    pub style: Style,
}

/// The text of one cell.
pub(super) struct Piece<'a> {
    pub text: Cow<'a, str>,
    pub quoted: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum SplitError {
    OpenQuote,
    TextAfterQuote,
    TooWide,
}

impl SplitError {
    pub(super) fn at(self, line: u64) -> InputError {
        let cause = match self {
            Self::OpenQuote => {
                "a quote opens here and is never closed; the file is cut off, or needs `?quoting=none`"
            }
            Self::TextAfterQuote => {
                "a quoted value goes on after its closing quote; double a quote inside a value, or send the \
                 file with `?quoting=none`"
            }
            Self::TooWide => "this row has more than 16,384 cells; check the file's line ends",
        };
        Cause::Malformed.at(line, cause)
    }
}

impl Dialect {
    pub(super) fn split(self, row: &str) -> Result<Vec<Piece<'_>>, SplitError> {
        let has_quotes = matches!(self.style, Style::Quoted | Style::Sheet);
        let mut rest = row.strip_suffix('\n').unwrap_or(row);
        let mut pieces = Vec::with_capacity(16);
        while pieces.len() < MAX_COLUMNS {
            let quoted = rest.trim_start_matches(' ').strip_prefix('"').filter(|_| has_quotes);
            let (inside, after) = quoted.map(unquote).transpose()?.unzip();
            rest = after.unwrap_or(rest);
            let end = rest.bytes().position(|byte| byte == self.separator);
            let outside = &rest[..end.unwrap_or(rest.len())];
            pieces.push(match inside {
                Some(_) if !trim(outside).is_empty() => return Err(SplitError::TextAfterQuote),
                Some(text) => Piece { text, quoted: true },
                None => Piece { text: outside.into(), quoted: false },
            });
            let Some(end) = end else { return Ok(pieces) };
            rest = &rest[end + 1..];
        }
        Err(SplitError::TooWide)
    }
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
        end += 2;
        doubled = true;
    }
}

/// Splits a ruled row, whose text holds bars of its own, at those that stand under the header's. SAP gives
/// an Asian character one place or two, depending on how the list was saved.
pub(super) fn split_under<'a>(header: &str, row: &'a str) -> Option<Vec<Piece<'a>>> {
    let measures: [fn(char) -> usize; 2] = [|_| 1, |c| c.width().unwrap_or(1)];
    measures.into_iter().find_map(|measure| {
        let mut own = bars(row, measure);
        let mut start = 0;
        let mut pieces = Vec::new();
        for (_, wanted) in bars(header, measure) {
            let (at, _) = own.find(|&(_, place)| place == wanted)?;
            pieces.push(Piece { text: row[start..at].into(), quoted: false });
            start = at + 1;
        }
        pieces.push(Piece { text: "".into(), quoted: false });
        trim(&row[start..]).is_empty().then_some(pieces)
    })
}

/// The byte offset of each bar, and its place on the screen.
fn bars(line: &str, measure: fn(char) -> usize) -> impl Iterator<Item = (usize, usize)> {
    let mut place = 0;
    line.char_indices().filter_map(move |(at, c)| {
        place += measure(c);
        (c == '|').then_some((at, place))
    })
}
