//! Takes one item, with the items below it, out of the pool, its loads and its targets.
//!
//! The keys are listed first, so that no load brings back what goes afterwards, and so that an erasure which has
//! stopped anywhere can be made again.

mod family;
mod run;
mod texts;

pub(crate) use run::{Erasure, Erasures};
