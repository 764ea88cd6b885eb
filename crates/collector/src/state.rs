//! The collector's one record: watermark, position and the current run.
//!
//! It is the publisher's checkpoint, so it moves in one write with the outbox and the counts.

use std::collections::{BTreeSet, VecDeque};

use duebridge_control_api::Manifest;
use duebridge_engine::store::Store;
use duebridge_engine::{Error, PublisherState, Totals};
use duebridge_source_odata::Cursor;
use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use crate::{Flags, RunError};

/// The version of this record, and of every other that the collector adds to the engine's.
const FORMAT: u32 = 1;
pub(crate) const POOL: &str = "sap";
pub(crate) const TARGET: &str = "loader";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct State {
    pub format: u32,
    pub addresses: Option<Addresses>,
    /// Every change in SAP before this has been settled, for all objects.
    pub watermark: Option<Timestamp>,
    /// The mapping, company codes and objects of the last full read that finished.
    pub scope: String,
    pub full_read: Option<FullRead>,
    pub reset: Option<Reset>,
    pub reconciled: Option<Date>,
    pub deep_reconciled: Option<Date>,
    /// The sequence of the last load.
    pub load: u64,
    /// The time of this run's loads, which does not go back with the clock.
    pub arrival: Timestamp,
    /// How many keys the current scan has noted as seen.
    pub seen: u64,
    /// The current run, or the last.
    pub run: Option<Run>,
}

/// The systems that the state describes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Addresses {
    pub sap: String,
    pub client: Option<String>,
    pub delivery: String,
}

/// What `--moved resend` has yet to do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reset {
    /// The Loader may hold anything.
    Resend,
    /// The Loader is a new one.
    Wipe,
}

/// A read of everything, which may take several runs.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct FullRead {
    /// The start of its earliest attempt.
    pub since: Timestamp,
    pub scope: String,
    /// What earlier runs had left to do has been cleared.
    pub prepared: bool,
    /// Documents were stored before it began, so some may have vanished.
    pub sweep: bool,
    /// The sources that have been read to their end.
    pub done: BTreeSet<String>,
    /// The source being read, and how far.
    pub reading: Option<(String, Cursor)>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Mode {
    #[default]
    Delta,
    /// Also compares every open item.
    Reconcile,
    /// Also reads all master data, and compares recent clearings.
    Deep,
    Full,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Run {
    pub id: String,
    pub handler: String,
    pub started_at: Timestamp,
    pub flags: Flags,
    pub mode: Mode,
    pub scope: String,
    /// In the model's order.
    pub objects: Vec<String>,
    /// The window, without the overlap.
    pub from: Option<Timestamp>,
    pub to: Timestamp,
    /// The first day of the delta, with the overlap.
    pub first_day: Date,
    /// An index into the itinerary.
    pub task: usize,
    /// How far that task has come.
    pub position: Position,
    /// Fetched past `position`, and waiting in the archive.
    pub inbox: VecDeque<Stashed>,
    /// The Loader's side of the reconciliation, while it is summed.
    pub totals: Totals,
    /// Of the objects that have ended.
    pub manifests: Vec<Manifest>,
    /// How many of those the control plane has.
    pub sent: usize,
    /// The control plane has been told that the current object is running.
    pub announced: bool,
    pub reported_at: Timestamp,
    /// The control plane is down, and is left alone until then.
    pub silent_until: Timestamp,
    pub ended: bool,
    pub paused: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Position {
    #[default]
    Start,
    Page(Cursor),
    /// Past this key of an index.
    After(String),
    /// In this one of several rounds over stored records, past this key.
    Round(u64, Option<String>),
    End,
}

/// One unit of reading, as names in the archive.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Stashed {
    pub pages: Vec<String>,
    pub next: Position,
}

impl Position {
    pub(crate) fn round(&self) -> (u64, Option<String>) {
        if let Self::Round(round, after) = self { (*round, after.clone()) } else { (0, None) }
    }

    pub(crate) fn key(&self) -> Option<&str> {
        if let Self::After(key) = self { Some(key) } else { None }
    }
}

impl State {
    pub(crate) fn load(store: &dyn Store) -> Result<Self, RunError> {
        Self::of(&PublisherState::load(store, POOL, TARGET)?)
    }

    pub(crate) fn of(publisher: &PublisherState) -> Result<Self, RunError> {
        if publisher.checkpoint.is_null() {
            return Ok(Self { format: FORMAT, ..Self::default() });
        }
        let format = publisher.checkpoint["format"].as_u64().and_then(|format| format.try_into().ok());
        Error::check_format("the collector's state", format.ok_or_else(Error::damaged)?, FORMAT)?;
        Ok(Self::deserialize(&publisher.checkpoint)?)
    }
}
