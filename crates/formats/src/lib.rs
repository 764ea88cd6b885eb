//! Bodies as people and SAP send them, read as raw items in bounded memory.

mod cells;
mod columns;
mod csv;
mod dates;
mod file;
mod idoc;
mod json;
mod numbers;
mod spool;
mod text;
mod write;
mod xml;

#[cfg(test)]
mod tests;

use std::io;

use duebridge_model::{RawTypeId, Record, Stamp};

pub use columns::Conventions;
pub use dates::DateOrder;
pub use file::{File, read_object};
pub use idoc::read_idocs;
pub use numbers::DecimalMark;
pub use spool::Spool;
pub use text::Text;
pub use write::to_json;

/// The longest row, JSON object or IDoc.
const MAX_ITEM_BYTES: usize = 16 << 20;
const MAX_DEPTH: usize = 64;

/// One record as the source sent it.
pub struct Parsed<'a> {
    /// Where it starts in the body.
    pub line: u64,
    /// Its text, which is kept if it is set aside.
    pub source: &'a str,
    /// Its raw type and fields, or why it has none.
    pub content: Result<(RawTypeId, Record), String>,
    pub stamp: Stamp,
    /// What makes a second one a duplicate.
    pub identity: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum InputError {
    #[error("{}", .0.detail)]
    Refused(Refusal),
    #[error("cannot use the temporary file of a request's body: {0}; check the space in the data folder")]
    Spool(#[from] io::Error),
}

/// Why a whole body is not loaded. It names lines and columns, and quotes no value.
#[derive(Debug)]
pub struct Refusal {
    pub kind: Fault,
    pub line: Option<u64>,
    pub column: Option<String>,
    pub detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    Malformed,
    Unsupported,
    TooLarge,
    Ambiguous,
    /// Well-formed, but not about this raw type.
    Unrecognized,
}

impl Fault {
    fn at(self, line: u64, cause: impl std::fmt::Display) -> InputError {
        let detail = format!("line {line}: {cause}");
        InputError::Refused(Refusal { kind: self, line: Some(line), column: None, detail })
    }

    fn because(self, cause: impl Into<String>) -> InputError {
        InputError::Refused(Refusal { kind: self, line: None, column: None, detail: cause.into() })
    }
}

impl InputError {
    fn in_column(mut self, name: &str) -> Self {
        if let Self::Refused(refusal) = &mut self {
            refusal.column = Some(name.to_owned());
        }
        self
    }

    fn item_too_large(line: u64, what: &str) -> Self {
        let limit = MAX_ITEM_BYTES >> 20;
        Fault::TooLarge
            .at(line, format!("{what} is longer than {limit} MiB; look for a missing end near here"))
    }

    fn too_deep(line: u64) -> Self {
        Fault::Malformed
            .at(line, format!("this is nested more than {MAX_DEPTH} levels deep; send flatter data"))
    }
}

/// Whether two names differ only in case, spaces and punctuation, as `Postal Code` and `postal_code` do.
pub fn same_name(a: &str, b: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase)
    }
    letters(a).eq(letters(b))
}

fn count_lines(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}
