//! Publication: from canonical items to batches in the outbox.

mod child_type;
mod decide;
mod diff;
mod guard;
mod owners;
mod parents;
mod removal;
mod row_diff;
mod stale;
mod step;
mod tree;

pub(crate) use diff::{Added, Diff, Occasion, Work, looks_up_own_source, publish_items};
pub(crate) use removal::{Deletes, Round};
pub(crate) use step::Publication;
pub use step::{Extent, Progress};

/// What a pipeline remembers of the store, to save reads.
#[derive(Default)]
pub(crate) struct Caches {
    pub parents: parents::AcceptedParents,
    pub items: crate::lookups::ItemCache,
}
