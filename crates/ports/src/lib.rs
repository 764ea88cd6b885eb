//! What the engine needs from the outside: a store, an archive, a target and a clock.
//!
//! Each trait's comment is its contract. All calls block.

mod archive;
mod changes;
mod clock;
mod store;
mod target;

pub use archive::Archive;
pub use changes::{Changes, Group};
pub use clock::{Clock, SystemClock};
pub use store::{Lease, Record, Store, StoreError};
pub use target::{Answer, Batch, Column, ColumnKind, Format, Framing, Rejection, Shape, Target};
