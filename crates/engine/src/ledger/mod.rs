//! What the engine remembers of each row at each target.

mod encoding;
mod ledgers;
mod row;
mod standing;

pub(crate) use encoding::StoredRow;
pub(crate) use ledgers::Edits;
pub use ledgers::Ledgers;
pub(crate) use row::STALE;
pub use row::{AcceptedVersion, OpenVersion, RowError, RowErrorKind, RowState};
pub(crate) use row::{Counted, Ledger, RowOutcome, Sources};
pub(crate) use standing::{INCOMPLETE, StandingError, standing_errors};
