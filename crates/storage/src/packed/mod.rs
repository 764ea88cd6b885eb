//! Packs neighbouring records into blocks, for a database that is reached over the network.
//!
//! A row or an item for each record costs several times the rest of a run. So a database only implements
//! [`Medium`], and [`PackedStore`] makes a store of it.
//!
//! Each space is dealt out over shards. The blocks of a shard tile the whole range of keys: each knows the key
//! after which it begins, and its last. Three rules follow from that.
//!
//! - A block is replaced only together with those that take over its range, and only if it is still the one that
//!   was read. So a crash between two edits leaves a whole tiling, and writers need no lock.
//! - A reader that meets a gap has overlapped with a split, and reads again.
//! - A large value stands outside its block, so that a change to a neighbour does not write it again.

mod block;
mod codec;
mod homes;
mod medium;
mod migration;
mod plan;
mod records;
mod scan;
mod store;
mod value;

pub use codec::Packing;
pub use medium::{BlockChange, END, Edit, Layout, Medium, NewBlock, Position, StoredBlock, ValueChange};
pub use migration::Unpacked;
pub use store::PackedStore;
pub use value::Reference;
