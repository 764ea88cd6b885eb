//! What the engine needs from a store and an archive. Each trait's comment is its contract, and all calls block.

mod archive;
mod chunks;
mod memory_archive;
mod memory_store;
mod records;
mod write_batch;

pub use archive::{Archive, check_blob_name};
pub use chunks::{Chunks, Keyed};
pub use memory_archive::MemoryArchive;
pub use memory_store::MemoryStore;
pub use records::{Lease, Record, Store, StoreError};
pub use write_batch::{Group, WriteBatch};
