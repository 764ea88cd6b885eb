//! What became of one object's rows in a command that makes no manifest.

use std::fmt;

use duebridge_control_api::{ObjectCounts, Reason};
use duebridge_engine::Tally;
use serde::{Deserialize, Serialize};

use crate::text::write_notes;
use crate::workspace::Workspace;

/// With the names and meanings of a manifest's counts.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Counts {
    pub object: String,
    pub received: u64,
    pub stored: u64,
    pub unchanged: u64,
    pub held: u64,
    pub rejected: u64,
    pub rejected_local: u64,
    pub reasons: Vec<Reason>,
}

impl Counts {
    pub(super) fn of_tally(object: &str, tally: Tally) -> Self {
        let Tally { received, stored, unchanged, held, rejected, rejected_local, reasons, .. } = tally;
        let reasons = reasons.into_iter().map(Reason::from).collect();
        Self {
            object: object.to_owned(),
            received,
            stored,
            unchanged,
            held,
            rejected,
            rejected_local,
            reasons,
        }
    }

    /// Of the configured objects, in this pass.
    pub(super) fn of_workspace(workspace: &Workspace) -> Vec<Self> {
        let tallies = &workspace.pipeline.status().tallies;
        let objects = workspace.rows.iter().map(|&row_type| &workspace.model().rows[row_type].name);
        objects
            .map(|object| Self::of_tally(object, tallies.get(object).cloned().unwrap_or_default()))
            .collect()
    }

    pub(super) fn falls_short(&self) -> bool {
        ObjectCounts::from(self.clone()).falls_short()
    }

    pub(super) fn write_notes(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_notes(f, &self.object, &self.reasons)
    }
}

impl From<Counts> for ObjectCounts {
    fn from(counts: Counts) -> Self {
        Self {
            object: counts.object,
            received: Some(counts.received),
            stored: Some(counts.stored),
            unchanged: Some(counts.unchanged),
            held: Some(counts.held),
            rejected: Some(counts.rejected),
            rejected_local: Some(counts.rejected_local),
            reasons: counts.reasons,
            ..Self::default()
        }
    }
}
