//! A reply's rows, read where they stand in its bytes.

mod index;
mod parser;
mod reply;
mod scanner;

pub(crate) use self::index::RowsError;
pub use self::reply::{Cell, Nested, Row, Rows};
