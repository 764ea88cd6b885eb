//! Getting every row once, from a result that changes while it is read.

mod by_key;
mod by_position;
mod cursor;
mod groups;
mod pages;
mod read;

pub use self::cursor::Cursor;
pub use self::pages::Page;
pub(crate) use self::pages::page;
pub(crate) use self::read::PagedRead;
