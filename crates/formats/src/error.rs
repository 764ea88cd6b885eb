//! Why a body is not loaded, and the limits on one.

use std::io;

/// The longest row, JSON object or IDoc.
pub const MAX_ITEM_BYTES: usize = 16 << 20;
pub(crate) const MAX_DEPTH: usize = 64;
/// As many as a spreadsheet has.
pub(crate) const MAX_COLUMNS: usize = 16_384;

#[derive(Debug, thiserror::Error)]
pub enum InputError {
    #[error("{}", .0.detail)]
    Body(BodyError),
    #[error("cannot use the temporary file of a request's body: {0}; check the space in the data folder")]
    Spool(#[from] io::Error),
}

/// Why a whole body is not loaded. It names lines and columns, and quotes no value.
#[derive(Debug)]
pub struct BodyError {
    pub kind: Cause,
    pub line: Option<u64>,
    pub column: Option<String>,
    pub detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    Malformed,
    Unsupported,
    TooLarge,
    Ambiguous,
    /// Well-formed, but not about this raw type.
    Unrecognized,
}

impl Cause {
    pub(crate) fn at(self, line: u64, cause: impl std::fmt::Display) -> InputError {
        self.error(Some(line), format!("line {line}: {cause}"))
    }

    pub(crate) fn because(self, cause: impl Into<String>) -> InputError {
        self.error(None, cause.into())
    }

    pub(crate) fn error(self, line: Option<u64>, detail: String) -> InputError {
        InputError::Body(BodyError { kind: self, line, column: None, detail })
    }
}

impl InputError {
    pub(crate) fn in_column(mut self, name: &str) -> Self {
        if let Self::Body(error) = &mut self {
            error.column = Some(name.to_owned());
        }
        self
    }

    pub(crate) fn item_too_large(line: u64, what: &str) -> Self {
        let limit = MAX_ITEM_BYTES >> 20;
        Cause::TooLarge
            .at(line, format!("{what} is longer than {limit} MiB; look for a missing end near here"))
    }

    pub(crate) fn too_deep(line: u64) -> Self {
        Cause::Malformed
            .at(line, format!("this is nested more than {MAX_DEPTH} levels deep; send flatter data"))
    }
}
