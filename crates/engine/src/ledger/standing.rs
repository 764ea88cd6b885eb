//! Errors that end only when an item changes or a parent arrives, so that trying the row again is of no use.
//!
//! If an item has only such errors, its entry in the index of failed items sums them up. A pass can then count a million
//! held rows without reading an item or writing a ledger. Any other entry is empty.

use duebridge_model::codec::{Damaged, Reader, put_number, put_signed, put_text};
use jiff::Timestamp;

use super::row::{Ledger, RowError, RowErrorKind};

/// The code of a row whose item fails a condition of completeness.
pub(crate) const INCOMPLETE: &str = "incomplete";

pub(crate) struct StandingError<'a> {
    pub id: &'a str,
    pub kind: RowErrorKind,
    pub code: &'a str,
    pub since: Timestamp,
    /// The last pass that has compared the row, and so has counted it.
    pub pass: u64,
}

fn stands(error: &RowError) -> bool {
    match error.kind {
        RowErrorKind::Unmappable => true,
        RowErrorKind::Held => error.parent.is_some() || error.code == INCOMPLETE,
        _ => false,
    }
}

pub(super) fn sum_up(ledger: &Ledger, out: &mut Vec<u8>) {
    let errors = || ledger.rows.iter().filter_map(|row| Some((row, row.error.as_ref()?)));
    if errors().all(|(_, error)| stands(error)) {
        for (row, error) in errors() {
            put_text(&row.id, out);
            out.push((error.kind == RowErrorKind::Held).into());
            put_text(&error.code, out);
            put_signed(error.since.as_second(), out);
            put_number(row.counted.pass, out);
        }
    }
}

/// Shows `visit` the errors that an entry of the index sums up.
pub(crate) fn standing_errors(entry: &[u8], mut visit: impl FnMut(StandingError<'_>)) -> Result<(), Damaged> {
    let mut reader = Reader::new(entry);
    while !reader.rest().is_empty() {
        visit(StandingError {
            id: reader.text()?,
            kind: if reader.byte()? == 0 { RowErrorKind::Unmappable } else { RowErrorKind::Held },
            code: reader.text()?,
            since: Timestamp::from_second(reader.signed()?).or(Err(Damaged))?,
            pass: reader.number()?,
        });
    }
    Ok(())
}
