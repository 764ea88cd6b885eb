//! What became of one object's rows in a command that makes no manifest.

use std::fmt;

use duebridge_engine::Tally;
use duebridge_protocol::{Reason, ReasonKind};
use serde::{Deserialize, Serialize};

use super::text::plain;
use crate::session::Session;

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
    reasons: Vec<Reason>,
}

impl Counts {
    pub(super) fn of_tally(object: &str, tally: Tally) -> Self {
        let Tally { received, stored, unchanged, held, rejected, rejected_local, reasons, .. } = tally;
        let reasons = reasons.into_iter().map(crate::manifest::reason).collect();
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
    pub(super) fn of_session(session: &Session<'_>) -> Vec<Self> {
        let tallies = &session.publisher.state().tallies;
        let objects = session.rows.iter().map(|&row_type| &session.model.rows[row_type].name);
        objects
            .map(|object| Self::of_tally(object, tallies.get(object).cloned().unwrap_or_default()))
            .collect()
    }

    /// A line for each reason that somebody should look at.
    pub(super) fn write_notes(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for reason in &self.reasons {
            let what = match reason.kind {
                ReasonKind::Rule => continue,
                ReasonKind::Unmappable => "unmappable",
                ReasonKind::Rejected => "rejected by the Loader",
                ReasonKind::Held => "held",
                ReasonKind::MassRemoval => "held as a mass removal",
            };
            let (keys, code) = (plain(&reason.keys.join(", ")), plain(&reason.code));
            writeln!(f, "  {}: {} {what} ({code}), such as {keys}", self.object, reason.count)?;
        }
        Ok(())
    }
}
