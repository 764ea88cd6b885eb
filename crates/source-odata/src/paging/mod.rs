//! Getting every row once, from a result that changes while it is read.

mod by_key;
mod by_position;
mod checked;
mod completeness;
mod culprit;
mod cursor;
mod early;
mod groups;
mod pages;
mod read;

pub(crate) use self::checked::page;
pub use self::cursor::Cursor;
pub(crate) use self::early::EarlyPages;
pub use self::pages::Page;
