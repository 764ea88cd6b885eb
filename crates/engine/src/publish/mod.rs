//! Publication to one target.

mod decide;
mod deliver;
mod erase;
mod handler;
mod ledgers;
mod links;
mod parcel;
mod parents;
mod pass;
mod plan;
mod plan_row;
mod removal;
mod resend;
mod settle;
mod state;
mod wipe;

use std::sync::Arc;
use std::time::Duration;

use crate::store::{Archive, Changes, Lease, Store};
use crate::target::{Format, Target};
use duebridge_clock::Clock;
use duebridge_model::{Model, RowTypeId};
use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

pub use handler::{PublicationHandler, Verdict};
pub use ledgers::Ledgers;
pub use parcel::shape;
pub use plan::Plan;
pub use state::{PublisherState, Queued};

use crate::spaces::PUBLISHERS;
use crate::{Error, Pool, Tally, Work};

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

#[derive(Clone)]
pub struct Settings {
    /// The target of one of the pool's routes.
    pub name: String,
    pub format: Arc<dyn Format>,
    /// Without one, batches wait in the outbox, and what needs them delivered ends in [`Error::NeedsTarget`].
    pub target: Option<Arc<dyn Target>>,
    pub outbox: Arc<dyn Archive>,
    pub clock: Arc<dyn Clock>,
    /// Held by the caller. It fences every write, and is renewed before every batch is sent.
    pub lease: Lease,
    pub lease_ttl: Duration,
    pub batch_size: usize,
    pub intermediate_states: IntermediateStates,
    pub handler: Option<Arc<dyn PublicationHandler>>,
    pub today: Date,
    /// Whether a rejected row goes again, once a pass, although it has not changed.
    pub retry_rejected: bool,
    pub allow_mass_removal: bool,
    /// If not empty, open rows of other balance groups are never deleted.
    pub groups: Vec<String>,
    /// Whether a batch is sent on another thread while the next is planned.
    pub overlap: bool,
    /// Long calls end in [`Error::OutOfTime`] once this has passed, having made some progress.
    pub deadline: Option<Timestamp>,
}

/// Whether this pass has read one source row of an item whose source it has read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Seen {
    No,
    Yes,
    InWindow,
}

/// Work to plan, and what is written with the result.
#[derive(Debug, Default)]
pub struct Commit {
    /// In key order.
    pub work: Vec<Work>,
    /// Lands before the publisher's state, and so before any batch that is planned now can be sent.
    pub before: Changes,
    /// The caller's position. It is one record with the outbox and the counts, so the three always agree.
    pub checkpoint: Option<serde_json::Value>,
    /// Lands last.
    pub after: Changes,
}

/// The one writer of a pool's rows at a target. After any error but [`Error::Target`], drop it and open another.
pub struct Publisher {
    ledgers: Ledgers,
    settings: Settings,
    /// The row types that the target is sent.
    rows: Vec<RowTypeId>,
    state: PublisherState,
    sending: deliver::Sending,
    parents: parents::Cache,
    /// Is written with the next commit, and ahead of it.
    deferred: Option<Commit>,
}

impl Publisher {
    pub fn open(pool: &Pool, settings: Settings) -> Result<Self, Error> {
        let routes = pool
            .engine
            .routes
            .iter()
            .filter(|route| route.pool == pool.name && route.target == settings.name);
        let ledgers = pool.ledgers(&settings.name);
        Ok(Self {
            rows: routes.flat_map(|route| route.rows.clone()).collect(),
            state: ledgers.publisher()?,
            ledgers,
            settings,
            sending: deliver::Sending::default(),
            parents: parents::Cache::default(),
            deferred: None,
        })
    }

    pub fn state(&self) -> &PublisherState {
        &self.state
    }

    pub fn ledgers(&self) -> &Ledgers {
        &self.ledgers
    }

    /// For source rows that never became an update. The counts are written with the next commit.
    pub fn tally(&mut self, row_type: RowTypeId) -> &mut Tally {
        self.state.tallies.entry(self.ledgers.object(row_type).to_owned()).or_default()
    }

    /// Starts summing what is read afresh, from the next commit on.
    pub fn forget_read_totals(&mut self) {
        self.state.read_totals.clear();
    }

    /// Starts a pass, whose counts start at zero.
    pub fn begin(&mut self, commit: Commit) -> Result<(), Error> {
        // Listed before the fenced write, so that a writer who has lost its lease deletes no batch of the next.
        let stored = self.settings.outbox.list(&self.ledgers.spaces.outbox(), None, crate::CHUNK)?;
        self.state.begin();
        self.commit(commit)?;
        let queued: Vec<String> = self.state.outbox.iter().map(|batch| self.blob_name(batch)).collect();
        for orphan in stored.iter().filter(|name| !queued.contains(name)) {
            self.settings.outbox.delete(orphan)?;
        }
        Ok(())
    }

    /// Writes a commit that has no work.
    pub fn commit(&mut self, commit: Commit) -> Result<(), Error> {
        let Commit { before: mut changes, checkpoint, after, .. } = self.deferred.take().unwrap_or_default();
        changes.append(commit.before);
        if let Some(checkpoint) = commit.checkpoint.or(checkpoint) {
            self.state.checkpoint = checkpoint;
        }
        changes.then(PUBLISHERS).put(self.ledgers.spaces.name(), &serde_json::to_vec(&self.state)?);
        changes.append(after);
        changes.append(commit.after);
        self.write(&changes)
    }

    fn write(&self, changes: &Changes) -> Result<(), Error> {
        if !changes.is_empty() {
            self.store().write(Some(&self.settings.lease), changes)?;
        }
        Ok(())
    }

    fn store(&self) -> &dyn Store {
        &**self.ledgers.pool.engine.store()
    }

    fn model(&self) -> Arc<Model> {
        self.ledgers.pool.model().clone()
    }

    fn check_deadline(&self) -> Result<(), Error> {
        match self.settings.deadline {
            Some(deadline) if self.settings.clock.now() >= deadline => Err(Error::OutOfTime),
            _ => Ok(()),
        }
    }
}
