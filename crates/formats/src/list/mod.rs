//! Tables as text: CSV as spreadsheets and people write it, and the lists that SAP GUI saves.

mod dialect;
mod header;
mod lines;
mod reader;
mod search;
mod table;
mod totals;

pub use dialect::{ListHints, Quoting, Separator};
pub(crate) use reader::List;
pub use reader::SkippedLines;
