//! What the pipeline's state says of each batch in the outbox.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Variant;

/// A batch in the outbox. Its bytes are in the archive.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Queued {
    pub sequence: u64,
    pub key: String,
    pub object: String,
    pub rows: usize,
    pub(crate) digest: String,
    /// The lowest and the highest key of its rows' items.
    pub(crate) items: (String, String),
    /// The pass that made it.
    pub(crate) pass: u64,
    pub(crate) variant: Variant,
    pub(crate) lane: Lane,
    /// How many passes have ended because the target failed on it.
    pub(crate) failed_passes: u32,
    /// The target has failed before on a batch with one of its rows.
    pub(crate) suspect: bool,
    /// Its rows have been in a request that may have taken effect, although it was not answered so.
    pub(crate) may_be_stored: bool,
    /// It is what is left of a refused batch once a row was taken out, so it is cut further and not sent.
    pub(crate) is_rest: bool,
    /// When it was first sent, and by which run.
    pub(crate) sent: Option<(Timestamp, String)>,
    pub(crate) job: Option<Job>,
}

/// Rows that the target may treat differently travel in different batches.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Lane {
    pub cargo: Cargo,
    /// The target has refused these very rows before.
    pub is_known: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Cargo {
    #[default]
    Rows,
    Deletes,
    /// Old versions, blocked as stale.
    Blocks,
}

/// The target has taken the batch, and will say later what became of it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Job {
    pub address: String,
    /// The last pass that has asked after it, and when that first did.
    pub pass: u64,
    pub since: Timestamp,
}
