//! Maps the kept loads again, and makes the items what they would be had the model always been as it is now.
//!
//! All updates are sorted by item. Each stored item then loses what those loads had given it, and gets the new
//! updates, in one write. So a replay that is cut off leaves each item old or new, and is made again
//! before anything is published.

mod deleted;
mod mapped;
mod notes;
mod remap;
mod report;
mod rewrite;
mod run;

pub(crate) use report::Replay;
pub(crate) use run::{ReplayRequest, Replays};
