//! What the engine needs from the outside: a store, an archive, a target and a clock.
//!
//! Each trait's comment is its contract. All calls block.

mod archive;
mod changes;
mod chunks;
mod clock;
pub mod contract;
mod manual_clock;
mod memory_archive;
mod memory_store;
mod store;
mod target;

pub use archive::{Archive, check_blob_name};
pub use changes::{Changes, Group};
pub use chunks::{Chunks, Keyed};
pub use clock::{Clock, SystemClock};
pub use manual_clock::ManualClock;
pub use memory_archive::MemoryArchive;
pub use memory_store::MemoryStore;
pub use store::{Lease, Record, Store, StoreError};
pub use target::{Answer, Batch, Column, ColumnKind, Format, Framing, Rejection, Shape, Target};
