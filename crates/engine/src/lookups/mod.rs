//! What rows read of other items by `lookup`, and how a change to those items finds its way back to the rows.

mod cache;
mod finder;
mod readers;

pub(crate) use cache::ItemCache;
pub(crate) use finder::{Finder, render_one};
pub(crate) use readers::{NewLinks, Readers};

/// Stands for one [looked-up](crate::keyspaces::looked_up) item. Two with the same hash only requeue each other's readers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Subject(u64);

impl Subject {
    pub(crate) fn of(looked_up: &str) -> Self {
        Self(twox_hash::XxHash3_64::oneshot(looked_up.as_bytes()))
    }
}
