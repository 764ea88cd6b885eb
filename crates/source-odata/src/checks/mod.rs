//! Holds what SAP returns against what was asked for. A service may ignore an option without saying so.

mod filter;
mod keys;

pub(crate) use self::filter::RowTest;
pub(crate) use self::keys::{is_sorted, key_text, rises_by_bytes, without_twins};
