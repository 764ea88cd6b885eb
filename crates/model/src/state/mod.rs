//! Canonical items and their merge, which is associative, commutative and idempotent.

mod collection;
mod encoding;
mod item;
mod repair;
mod version;

pub(crate) use collection::{Collection, Element};
pub(crate) use item::Cell;
pub use item::Item;
pub use version::Version;
