//! Reads a list line by line. A row is one line, or more where a quoted value holds line breaks.

use std::io::{BufRead, Read};

use super::dialect::{Dialect, SplitError};
use crate::error::{InputError, MAX_ITEM_BYTES};
use crate::text::{Text, TextReader};

pub(super) struct Lines<'a> {
    reader: TextReader<'a>,
    /// Of the last line that was read.
    pub number: u64,
    pub row: String,
}

impl<'a> Lines<'a> {
    pub(super) fn of(text: &'a mut Text) -> Result<Self, InputError> {
        Ok(Self { reader: text.reader()?, number: 0, row: String::new() })
    }

    /// Reads the next line as a new row, and says whether there was one.
    pub(super) fn start_row(&mut self) -> Result<bool, InputError> {
        self.row.clear();
        self.reader.start_item();
        self.extend_row(self.number + 1)
    }

    pub(super) fn row_start(&self) -> u64 {
        self.reader.item_start()
    }

    pub(super) fn extend_row(&mut self, start: u64) -> Result<bool, InputError> {
        let mut limited = (&mut self.reader).take((MAX_ITEM_BYTES - self.row.len()) as u64);
        let read = limited.read_line(&mut self.row);
        if limited.limit() == 0 {
            return Err(InputError::item_too_large(start, "a row"));
        }
        self.number += 1;
        Ok(read? > 0)
    }

    /// Adds lines until one ends outside of quotes. Each is looked at once, so that the time stays linear.
    pub(super) fn close_quote(&mut self, start: u64, dialect: Dialect) -> Result<(), InputError> {
        loop {
            let known = self.row.len();
            if !self.extend_row(start)? {
                return Err(SplitError::OpenQuote.at(start));
            }
            if dialect.split(&format!("\"{}", &self.row[known..])).err() != Some(SplitError::OpenQuote) {
                return Ok(());
            }
        }
    }
}

/// Whether a line is only drawn, such as `|-----+---|`.
pub(super) fn is_rule(line: &str) -> bool {
    line.bytes().all(|byte| b"-=_+|:,;\" \t\n".contains(&byte))
        && ["---", "===", "___"].iter().any(|stroke| line.contains(stroke))
}

/// Whether a line holds nothing but separators and empty values.
pub(super) fn is_blank(line: &str, separator: u8) -> bool {
    line.split(char::from(separator)).all(|cell| matches!(crate::cells::trim(cell), "" | "\"\""))
}

/// What stays the same when a title comes again on the next page, with another page number or time.
pub(super) fn title_shape(line: &str) -> impl Iterator<Item = char> {
    let mut in_number = false;
    line.chars().filter(|c| !c.is_whitespace() || *c == '\t').filter_map(move |c| {
        let was_in_number = std::mem::replace(&mut in_number, c.is_ascii_digit());
        if in_number { (!was_in_number).then_some('0') } else { Some(c) }
    })
}
