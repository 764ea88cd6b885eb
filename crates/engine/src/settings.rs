//! What a pipeline is told by the application that drives it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use duebridge_clock::Clock;
use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use crate::store::{Archive, Lease};
use crate::target::{Format, Target};
use crate::{PublicationHandler, Threads, Window};

#[derive(Clone)]
pub struct Settings {
    /// Held by the caller. It fences every write, and is renewed before every batch is sent.
    pub lease: Lease,
    pub lease_ttl: Duration,
    pub clock: Arc<dyn Clock>,
    pub today: Date,
    /// With threads, a batch is sent while the next one is made.
    pub overlap: Option<Arc<dyn Threads>>,
    /// How many raw items are composed and compared at a time. Each such slice costs two reads of the store, so a
    /// host whose store is far away takes more.
    pub slice: usize,
    /// How many bytes of stored items one step of a publication takes at most, for a host whose items may be large.
    pub step_bytes: Option<usize>,
    /// Long calls end in [`Error::OutOfTime`](crate::Error::OutOfTime) once this has passed, having made some progress.
    pub deadline: Option<Timestamp>,
    /// Is asked between two requests to the target and during a wait, from any thread. Once it says yes, calls end in
    /// [`Error::Interrupted`](crate::Error::Interrupted).
    pub interrupted: Arc<dyn Fn() -> bool + Send + Sync>,
    /// Bounds an allowed mass removal: how many held deletes may go, by object, and by `source:NAME` for a source
    /// that is read whole. Where there are more, all of them stay held.
    pub most_removed: Option<BTreeMap<String, u64>>,
}

impl Settings {
    /// Without overlap and without a deadline.
    pub fn new(lease: Lease, lease_ttl: Duration, clock: Arc<dyn Clock>, today: Date) -> Self {
        Self {
            lease,
            lease_ttl,
            clock,
            today,
            overlap: None,
            slice: 64,
            step_bytes: None,
            deadline: None,
            interrupted: Arc::new(|| false),
            most_removed: None,
        }
    }

    /// A test with small slices thus also has its links sorted early.
    pub(crate) fn most_unsorted_links(&self) -> u64 {
        (self.slice as u64).saturating_pow(3).min(100_000)
    }

    /// How many records a scan reads between two looks at the deadline. A test with small slices breaks it off often.
    pub(crate) fn scan_size(&self) -> usize {
        self.slice.saturating_pow(3).clamp(16, crate::CHUNK)
    }

    pub fn is_out_of_time(&self) -> bool {
        self.deadline.is_some_and(|deadline| self.clock.now() >= deadline)
    }
}

/// A target, and how rows are published to it.
#[derive(Clone)]
pub struct Destination {
    /// The target of one of the pool's routes.
    pub name: String,
    /// Where it is. The ledgers describe the system at this address and no other.
    pub address: String,
    pub format: Arc<dyn Format>,
    /// Without one, batches wait in the outbox, and what needs them delivered ends in
    /// [`Error::NeedsTarget`](crate::Error::NeedsTarget).
    pub target: Option<Arc<dyn Target>>,
    pub outbox: Arc<dyn Archive>,
    pub batch_size: usize,
    pub intermediate_states: IntermediateStates,
    pub handler: Option<Arc<dyn PublicationHandler>>,
    pub retries: Retries,
    pub allow_mass_removal: bool,
    /// If not empty, open rows of other balance groups are never deleted.
    pub groups: Vec<String>,
    /// Whether this target is the pool's only one, and its pipeline the only one that loads it. Then no item changes
    /// during a publication, and a new target has the items forgotten with the ledgers, since all is read again.
    pub owns_pool: bool,
    /// How long the journal keeps what was sent. With 0 it keeps nothing.
    pub journal_days: u32,
}

/// What a target does with an item that is not complete.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum IntermediateStates {
    /// It is sent every state.
    Send,
    /// It is sent complete states only.
    #[default]
    Hold,
    /// It can create but not update, so it is sent the first complete state and nothing after.
    Once,
}

/// What a change of address means.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Moved {
    /// It is the same system under a new address.
    Keep,
    /// It is another system, and gets everything. Under an unchanged address, everything is sent again.
    Resend,
}

/// How a pass counts what it reads.
#[derive(Debug, Clone, Default)]
pub struct Pass {
    pub window: Window,
    /// The sums of what was read go on from the last pass, because this one continues its read.
    pub continues_read: bool,
    /// Every row that is read is sent, even if the target is thought to have it.
    pub refreshes: bool,
    /// The journal names these two with all that the pass sends.
    pub run_id: String,
    pub variant: Variant,
}

/// The model that rows were made with.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Variant {
    pub name: String,
    /// 0 for a file, or a model that is bundled.
    pub version: u32,
    /// Tells two texts of one file apart.
    pub fingerprint: String,
}

/// Which rows that have an error are tried again although they have not changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Retries {
    None,
    /// Those whose items are read.
    Read,
    All,
}
