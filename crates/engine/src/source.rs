//! What the engine needs from a source that is pulled.

use std::sync::Arc;

use duebridge_model::{ItemTypeId, RawType, RawTypeId, RowTypeId};
use jiff::Timestamp;
use jiff::civil::Date;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::store::WriteBatch;
use crate::{Content, Debtor, Error, Ledgers, Pool, Search};

/// A system from which raw items are read.
///
/// A run reads each raw type by asking [`Source::next`] what to do, until the answer is [`Step::Done`]. Each step
/// gives a new [`Cursor`], which is stored in one commit with what the step has loaded. After a crash the step is
/// made again from the old cursor, perhaps by another process, so a source keeps nothing in memory between calls.
/// A raw type's cursor outlives the run. It is empty when everything must be read afresh.
///
/// When a read is done, the items must show every change that the system made before the run began.
pub trait Source: Send + Sync {
    fn serves(&self, raw: &RawType) -> bool;

    /// Decides on the next step. It may look at the store, but does not call the system.
    fn next(&self, read: &Read, cursor: &Cursor) -> Result<Step, Error>;

    /// Gets a bounded amount of data from the system, in as many requests as it likes, side by side or not. It may
    /// be called on another thread or another host than the rest, and changes nothing in the store.
    fn fetch(&self, read: &Read, cursor: &Cursor) -> Result<Box<dyn Reply>, Error>;

    /// The reply to the fetch at `cursor` again, from its [bytes](Reply::to_bytes).
    fn restore(&self, read: &Read, cursor: &Cursor, bytes: Vec<u8>) -> Result<Box<dyn Reply>, Error>;

    /// What this run's read has found to be amiss, as far as it has come.
    fn gaps(&self, _read: &Read, _cursor: &Cursor) -> Result<Gaps, Error> {
        Ok(Gaps::default())
    }

    /// For a read that has failed: some of the items that it has found to be out of date, and has not loaded anew.
    fn outdated(&self, _read: &Read, _after: Option<&str>) -> Result<Outdated, Error> {
        Ok(Outdated::default())
    }

    /// The keyspaces in which it keeps records of its own. They are emptied whenever the cursors are.
    fn keyspaces(&self, _raw: &RawType) -> Vec<String> {
        Vec::new()
    }
}

#[derive(Debug, Default)]
pub struct Gaps {
    /// The optional fields that the system lacks, once that is known. When they change, everything is read again.
    pub lacking: Option<Vec<String>>,
    /// Why rows cannot rely on what was read, and the remedy.
    pub unreliable: Option<String>,
    /// Why the read may have missed raw items, and the remedy. What it has brought is right.
    pub incomplete: Option<String>,
    /// How many raw items are gone from the system but stay, because they are too many.
    pub held: u64,
}

#[derive(Debug, Default)]
pub struct Outdated {
    /// Each with its key.
    pub items: Vec<(ItemTypeId, String)>,
    /// After what to ask for more.
    pub last: Option<String>,
}

pub enum Step {
    /// The next thing to do is a fetch from this cursor.
    Fetch(Cursor),
    /// The source has done some work on the state alone, and has these records of its own to store.
    Advance(Cursor, WriteBatch),
    /// The source goes on from this cursor once the changed items are published, because it wants to see which
    /// rows are then held.
    Publish(Cursor),
    Done,
}

/// What one fetch has brought.
pub trait Reply: Send {
    /// The cursor of the fetch after this one, if that can be made before this reply is loaded.
    fn following(&self) -> Option<Cursor> {
        None
    }

    /// What is to be loaded.
    fn batch<'a>(&'a self, read: &'a Read) -> Result<Batch<'a>, Error>;

    /// All that [`Source::restore`] needs to make this reply again on another host.
    fn to_bytes(&self) -> Vec<u8>;

    /// Is called once its batch has been stored.
    fn loaded(&self) -> Result<(), Error> {
        Ok(())
    }
}

pub struct Batch<'a> {
    pub content: Content<'a>,
    /// Where the read stands once this is loaded.
    pub cursor: Cursor,
    /// The source's own records, which are stored as a [checkpoint's](crate::Checkpoint::records).
    pub records: WriteBatch,
}

/// A source's position. Only that source knows what it means.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Cursor(Box<RawValue>);

impl Cursor {
    pub fn of(position: &impl Serialize) -> Self {
        Self(serde_json::value::to_raw_value(position).expect("a position is JSON"))
    }

    /// The default if the cursor is empty.
    pub fn get<T: DeserializeOwned + Default>(&self) -> Result<T, Error> {
        Ok(serde_json::from_str::<Option<T>>(self.0.get())?.unwrap_or_default())
    }
}

impl PartialEq for Cursor {
    fn eq(&self, other: &Self) -> bool {
        self.0.get() == other.0.get()
    }
}

/// How thoroughly a run reads. A source that has only one way of finding changes can ignore it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    #[default]
    Delta,
    /// Also compares every open item.
    Reconcile,
    /// Also reads all master data, and compares recent clearings.
    Deep,
    /// Reads everything, which may take several runs.
    Full,
}

/// One run's read of one raw type.
#[derive(Clone)]
pub struct Read {
    pub raw_type: RawTypeId,
    /// The sequence number of the load that the next reply will be.
    pub load: u64,
    pub run: Arc<RunContext>,
}

/// What a read is told of its run.
#[derive(Clone)]
pub struct RunContext {
    pub id: String,
    pub mode: Mode,
    /// If set, the run is after all that concerns this debtor, and not after changes.
    pub debtor: Option<Debtor>,
    /// If set, the raw type has been read, and the run is back for the parents that this row type's rows wait for.
    pub parents_of: Option<RowTypeId>,
    /// The last read of this raw type failed, so nothing that was learnt of the system still counts.
    pub after_failure: bool,
    /// This source's full read is made up for, so the other sources may not be read in full after it.
    pub is_behind: bool,
    pub allow_mass_removal: bool,
    /// As in [`Settings`](crate::Settings).
    pub most_removed: Option<std::collections::BTreeMap<String, u64>>,
    /// The first day whose changes are wanted.
    pub first_day: Date,
    pub today: Date,
    /// The time of the run's loads.
    pub arrival: Timestamp,
    pub pool: Pool,
    pub ledgers: Ledgers,
    /// The row types that are published.
    pub rows: Vec<RowTypeId>,
    /// Whether long work on the state should end its step now.
    pub is_out_of_time: Arc<dyn Fn() -> bool + Send + Sync>,
    /// For the stored items of `debtor`.
    pub search: Search,
}

impl Read {
    pub fn raw(&self) -> &RawType {
        &self.run.pool.model().raws[self.raw_type]
    }

    /// The same read, one load later.
    pub fn following(&self) -> Self {
        Self { load: self.load + 1, ..self.clone() }
    }
}
