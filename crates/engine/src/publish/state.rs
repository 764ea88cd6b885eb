use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use crate::{Tally, Totals};

/// A publisher's one record of what is under way.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PublisherState {
    /// The number of the current pass, from 1.
    pub pass: u64,
    /// In delivery order. A row stands in one batch at most.
    pub outbox: VecDeque<Queued>,
    /// The current pass's counts, by object.
    pub tallies: BTreeMap<String, Tally>,
    /// What the rows read from the source add up to, by object.
    pub read_totals: BTreeMap<String, Totals>,
    /// The caller's, from its last [`Commit`](crate::Commit).
    pub checkpoint: serde_json::Value,
    /// Why the target has made the current pass fail. It is stored with what followed from it, so that a caller
    /// who was cut off before it heard of the error does not go on with the pass.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
    pub(crate) last_sequence: u64,
    /// The target has accepted a batch in this pass, so a 500 is not simply what it answers to everything.
    pub(crate) target_works: bool,
    /// How often this pass has halved a batch over a 500 without knowing that.
    pub(crate) blind_halvings: u32,
    /// The model under which every stored item was last published.
    pub(crate) reviewed: String,
}

/// A batch in the outbox. Its bytes are in the archive.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Queued {
    pub sequence: u64,
    pub key: String,
    pub object: String,
    pub rows: usize,
    pub(crate) digest: String,
    /// The lowest and the highest key of its rows' items.
    pub(crate) items: (String, String),
    /// The pass that planned it.
    pub(crate) pass: u64,
    /// How many passes a 500 for it has ended.
    pub(crate) failed_passes: u32,
    /// It holds a row of a batch that was given up after 500s.
    pub(crate) suspect: bool,
}

impl PublisherState {
    pub(super) fn begin(&mut self) {
        self.pass += 1;
        self.tallies.clear();
        self.failure = None;
        (self.target_works, self.blind_halvings) = (false, 0);
    }
}
