//! The collector's one record: watermark, position and the current run.
//!
//! It is the pipeline's checkpoint, so it moves in one write with the outbox and the counts.

use std::collections::{BTreeMap, BTreeSet};

use duebridge_control_api::Manifest;
use duebridge_engine::source::{Cursor, Mode};
use duebridge_engine::store::Store;
use duebridge_engine::{Error, PipelineState, Totals};
use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use crate::custody::Custody;
use crate::source_state::SourceStates;
use crate::{Flags, RunError, format_1};

/// The version of this record, and of every other that the collector adds to the engine's.
const FORMAT: u32 = 2;
pub(crate) const POOL: &str = "sap";
pub(crate) const TARGET: &str = "loader";

/// Where the read of each raw type stands, by its name.
pub(crate) type Cursors = BTreeMap<String, Cursor>;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct State {
    pub format: u32,
    pub custody: Custody,
    pub addresses: Option<SapAddress>,
    /// Every change in SAP before this has been settled, for all objects.
    pub watermark: Option<Timestamp>,
    /// Stands for what the last full read that finished has covered.
    pub scope: String,
    pub full_read: Option<FullRead>,
    pub cursors: Cursors,
    pub sources: SourceStates,
    pub reconciled: Option<Date>,
    pub deep_reconciled: Option<Date>,
    /// Those that have had an open row.
    pub company_codes: BTreeSet<String>,
    /// The sequence of the last load.
    pub load: u64,
    /// The time of this run's loads, which does not go back with the clock.
    pub arrival: Timestamp,
    /// The current run, or the last.
    pub run: Option<Run>,
}

/// The system that the state describes. The pipeline knows the Loader's address.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SapAddress {
    pub sap: String,
    pub client: Option<String>,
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
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Run {
    pub id: String,
    pub handler: String,
    pub started_at: Timestamp,
    pub flags: Flags,
    pub mode: Mode,
    /// The name and version of the variant, if it is a control plane's.
    pub variant: Option<(String, u32)>,
    pub scope: String,
    /// In the model's order.
    pub objects: Vec<String>,
    /// The window, without the overlap.
    pub from: Option<Timestamp>,
    pub to: Timestamp,
    /// The first day of the delta, with the overlap.
    pub first_day: Date,
    /// An index into the tasks of the first object that has not ended.
    pub task_of_object: usize,
    /// The Loader's side of the reconciliation while it is summed, and the last key in that sum.
    pub totals: Totals,
    pub summed_to: Option<String>,
    /// Of the objects that have ended.
    pub manifests: Vec<Manifest>,
    /// How many of those the control plane has.
    pub sent: usize,
    /// The control plane may have been told that the current object is running.
    pub announced: bool,
    pub reported_at: Timestamp,
    /// The control plane is down, and is left alone until then.
    pub silent_until: Timestamp,
    /// Why some raw types could not be read or cannot be relied on, by their names, and why some objects could not be
    /// delivered.
    pub failures: BTreeMap<String, String>,
    /// The raw types whose resumed full read has ended, and of which the changes since its start are read.
    pub catching_up: BTreeSet<String>,
    /// A source's list has lacked some rows, so its totals say nothing.
    pub has_missed_rows: bool,
    /// SAP has refused the logon with this error, and is not asked again in this run.
    pub logon_failure: Option<String>,
    /// How many raw items of each type are gone, and stay as a held mass removal.
    pub held: BTreeMap<String, u64>,
    /// A maintenance run reads with these, and leaves the state's cursors where they are.
    #[serde(skip_serializing_if = "Cursors::is_empty")]
    pub cursors: Cursors,
    pub ended: bool,
    pub paused: bool,
}

impl State {
    pub(crate) fn load(store: &dyn Store) -> Result<Self, RunError> {
        Self::of(&PipelineState::load(store, POOL, TARGET)?)
    }

    pub(crate) fn of(pipeline: &PipelineState) -> Result<Self, RunError> {
        let state = match pipeline.checkpoint::<Self>() {
            Ok(Some(state)) if state.format == FORMAT => state,
            _ if Self::format_of(pipeline)? == 1 => {
                Self::deserialize(format_1::migrate(pipeline.checkpoint()?.unwrap_or_default()))?
            }
            read => read?.unwrap_or_default(),
        };
        Ok(Self { format: FORMAT, ..state })
    }

    /// The version under which it is stored. A newer one is an error.
    pub(crate) fn format_of(pipeline: &PipelineState) -> Result<u32, Error> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        let format = pipeline.checkpoint()?.map_or(FORMAT, |header: Header| header.format);
        Error::check_format("the collector's state", format, FORMAT).map(|()| format)
    }

    /// Has the next run read everything, as a first one does.
    pub(crate) fn forget_reads(&mut self) {
        self.watermark = None;
        self.sources.clear();
        self.scope.clear();
        self.full_read = None;
        self.reconciled = None;
        self.deep_reconciled = None;
    }
}

impl Run {
    /// The distinct failures of the picked raw types as one text.
    pub(crate) fn failure(&self, pick: impl Fn(&str) -> bool) -> Option<String> {
        let mut errors: Vec<&str> = Vec::new();
        for (_, error) in self.failures.iter().filter(|(raw, _)| pick(raw)) {
            errors.extend((!errors.contains(&error.as_str())).then_some(error.as_str()));
        }
        (!errors.is_empty()).then(|| errors.join(". Also: "))
    }
}
