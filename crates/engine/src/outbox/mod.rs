//! The outbox: batches are stored, sent in order, and their answers written into the ledgers.

mod acknowledge;
mod answer;
mod batch;
mod breaker;
mod builder;
mod deliver;
mod in_flight;
mod overstated;
mod queued;
mod withdraw;

pub(crate) use acknowledge::{DeliveryResult, NOT_SENT};
pub(crate) use batch::{Origin, Sent, StoredBatch, pack, unpack};
pub(crate) use breaker::Breakers;
pub use builder::shape;
pub(crate) use builder::{BatchBuilder, Entry};
pub(crate) use deliver::Outbox;
pub use queued::Queued;
