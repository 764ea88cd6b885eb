//! Bodies as people and SAP send them, read as raw items in bounded memory.

mod cells;
mod columns;
mod dates;
mod error;
mod file;
mod idoc;
mod json;
mod list;
mod number_format;
mod numbers;
mod spool;
mod text;
mod turn;
mod workbook;
mod write;

pub use cells::{Identity, Parsed, same_name};
pub use columns::Conventions;
pub use dates::DateOrder;
pub use error::{BodyError, Cause, InputError, MAX_ITEM_BYTES};
pub use file::{File, read_object};
pub use idoc::{Soap, read_idocs};
pub use list::{ListHints, Quoting, Separator, SkippedLines};
pub use numbers::DecimalMark;
pub use spool::Spool;
pub use text::Text;
pub use turn::{Turn, wait_for_turn};
pub use write::to_json;
