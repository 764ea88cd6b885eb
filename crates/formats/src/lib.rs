//! Bodies as people and SAP send them, read as raw items in bounded memory.

mod cells;
mod columns;
mod csv;
mod dates;
mod error;
mod file;
mod idoc;
mod json;
mod numbers;
mod spool;
mod text;
mod write;
mod xml;

pub use cells::{Parsed, same_name};
pub use columns::Conventions;
pub use dates::DateOrder;
pub use error::{BodyError, Cause, InputError, MAX_ITEM_BYTES};
pub use file::{File, read_object};
pub use idoc::read_idocs;
pub use numbers::DecimalMark;
pub use spool::Spool;
pub use text::Text;
pub use write::to_json;
