//! The engine behind an HTTP API, for sources that push.
//!
//! A load is mapped to versioned updates as it arrives, and waits in a pool's queue. A composition merges
//! the oldest loads into the engine's items, and a publication runs the engine's pipeline for each target.
//! All state is in the store, so hubs that share one share the work.

mod api;
mod arrivals;
mod calendar;
mod canonical;
mod clean_up;
mod compose;
mod config;
mod connector;
mod deletes;
mod dismissals;
mod erase;
mod erased;
mod error;
mod grouping;
mod history;
mod hub;
mod identity;
mod items;
mod kept;
mod leases;
mod load;
mod metrics;
mod names;
mod overflow;
mod pool;
mod publication;
mod publish;
mod queue;
mod records;
mod replay;
mod report;
mod schedule;
mod set_aside;
mod signal;
mod size;
mod status;
mod target;
mod unfinished;

pub use duebridge_engine::{Moved, PublicationHandler, Verdict};
pub use error::StartError;
pub use grouping::{GroupingHandler, RawItem};
pub use hub::{Hub, HubBuilder};

#[cfg(test)]
#[path = "../tests/simulation/mod.rs"]
mod simulation;
