//! How far each source has been read. One that fails falls behind by itself, while the others go on.

use std::collections::BTreeMap;

use duebridge_engine::source::Mode;
use duebridge_model::{RawType, ReadWhole};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

/// How long what was last read serves in place of a source that cannot be read.
const GRACE: SignedDuration = SignedDuration::from_hours(24);

/// By the raw type's name.
pub(crate) type SourceStates = BTreeMap<String, SourceState>;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct SourceState {
    /// Every change before this has been settled. The collector's watermark is the earliest of these.
    pub watermark: Option<Timestamp>,
    /// The start of the last run that read it to its end.
    pub read_at: Option<Timestamp>,
    pub has_failed: bool,
    /// A more thorough read than the run's that is still to be made, and when it was first tried.
    pub owed: Option<(Mode, Timestamp)>,
    /// The optional fields that its stored raw items lack.
    pub lacking: Option<Vec<String>>,
}

impl SourceState {
    pub(crate) fn is_too_old(&self, now: Timestamp) -> bool {
        self.read_at.is_none_or(|at| now.duration_since(at).abs() > GRACE)
    }

    /// Takes note of a run in this mode, whose window ends at `to`, once all that it has read is published.
    pub(crate) fn conclude(&mut self, raw: &RawType, mode: Mode, to: Timestamp) {
        if self.has_failed && raw.read_whole() != ReadWhole::Always {
            let is_undated = raw.odata.as_ref().is_some_and(|odata| odata.undated_changes);
            if mode >= if is_undated { Mode::Reconcile } else { Mode::Deep }
                && !raw.has_whole_documents()
                && self.owed.is_none_or(|(owed, _)| owed < mode)
            {
                self.owed = Some((mode, to));
            }
            return;
        }
        // A full read that took several runs speaks only for its start.
        let since = self.owed.take().filter(|(owed, _)| *owed == Mode::Full).map(|(_, since)| since);
        self.watermark = self.watermark.max(Some(since.unwrap_or(to).min(to)));
    }
}
