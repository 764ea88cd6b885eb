//! The loads that wait to be composed, oldest first.
//!
//! A load's updates are stored in chunks, and count only once its entry is in the queue. So a load of any
//! size is there whole or not at all.

mod abreast;
mod chunk;
mod entries;
mod sorter;
mod staging;

pub(crate) use chunk::StoredUpdate;
pub(crate) use entries::{Queue, Segment};
pub(crate) use sorter::Sorter;
pub(crate) use staging::{Staging, discard_abandoned};
