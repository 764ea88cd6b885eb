//! A publication as the history keeps it.

use std::collections::BTreeMap;

use duebridge_engine::Tally;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::history::{Entry, SequenceNumber};
use crate::records::Keyspace;

/// One pass that delivered changed items. An automatic one has one target.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub(crate) struct Publication {
    pub id: u64,
    /// `failed` if any target has failed.
    pub status: PublicationStatus,
    pub targets: BTreeMap<String, Delivered>,
    #[schema(value_type = String, format = DateTime)]
    pub started_at: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub finished_at: Timestamp,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum PublicationStatus {
    #[default]
    Completed,
    Failed,
}

/// What one publication did at one target. It counts the rows that it looked at, not all that are held.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub(crate) struct Delivered {
    pub status: PublicationStatus,
    /// Rows and deletes that the target accepted.
    pub stored: u64,
    pub rejected: u64,
    /// With conflicts and the deletes of a mass removal.
    pub held: u64,
    pub unmappable: u64,
    pub reasons: Vec<Reason>,
    /// The cause and the remedy. Nothing is lost: the next publication goes on from here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// By row type. They are not part of the history.
    #[serde(skip)]
    pub tallies: BTreeMap<String, Tally>,
}

/// One target's part of a publication, until the control plane has it.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct UnreportedRun {
    pub id: String,
    pub tallies: BTreeMap<String, Tally>,
    pub error: Option<String>,
    pub started_at: Timestamp,
    pub finished_at: Timestamp,
}

impl Publication {
    /// The key of a target's [`UnreportedRun`]. It sorts the oldest first.
    pub(crate) fn run_key(&self, target: &str) -> String {
        format!("{:016x}/{target}", self.id)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub(crate) struct Reason {
    pub object: String,
    #[schema(value_type = String, example = "held")]
    pub kind: duebridge_engine::ReasonKind,
    pub code: String,
    pub count: u64,
    /// A few of the rows.
    pub ids: Vec<String>,
}

impl Entry for Publication {
    const KEYSPACE: Keyspace = Keyspace::Publications;

    fn number(&self) -> SequenceNumber {
        SequenceNumber { id: self.id, time: self.finished_at }
    }
}

impl Delivered {
    pub(crate) fn fail(&mut self, error: impl ToString) {
        (self.status, self.error) = (PublicationStatus::Failed, Some(error.to_string()));
    }

    pub(crate) fn count(&mut self, tallies: &BTreeMap<String, Tally>) {
        self.tallies.clone_from(tallies);
        for (object, tally) in tallies {
            self.stored += tally.stored;
            self.rejected += tally.rejected;
            self.held += tally.held;
            self.unmappable += tally.rejected_local;
            self.reasons.extend(tally.reasons.iter().cloned().map(|reason| {
                let duebridge_engine::Reason { kind, code, count, keys, .. } = reason;
                Reason { object: object.clone(), kind, code, count, ids: keys }
            }));
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.error.is_none() && self.stored == 0 && self.reasons.is_empty()
    }
}
