//! The batches on their way to one target.

mod acknowledge;
mod batch;
mod deliver;
mod overstated;

pub(crate) use batch::BatchBuilder;
pub use batch::shape;
pub(crate) use deliver::Outbox;
