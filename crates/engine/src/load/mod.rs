//! Loading: from raw items to changed canonical items.

mod compose;
mod content;
mod records;
mod repeated;
mod slices;

pub use compose::{Effect, group};
pub(crate) use compose::{compose_in_parallel, missed_flags};
pub use content::{Content, Load, Records, streams};
pub(crate) use records::RecordLoad;
pub use records::SetAside;
pub(crate) use repeated::count_repeated;
