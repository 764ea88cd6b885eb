//! What is remembered of a handler's manifests. Its size does not grow with their number.

use std::collections::BTreeMap;

use duebridge_config::{DEFAULT_OBJECTS, DesiredState};
use duebridge_control_api::{LastCheckIn, Manifest, Reason, ReasonKind, Reconciliation, RunStatus};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::agent_status::AgentStatus;

const RECENT_RUNS: usize = 14;
/// A run that says nothing for this long is taken to be dead.
pub(crate) const SILENCE: SignedDuration = SignedDuration::from_hours(1);

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Summary {
    /// How many manifests have arrived.
    pub turn: i64,
    pub reported_at: Option<Timestamp>,
    /// Since when the present schedule has been on.
    pub scheduled_since: Option<Timestamp>,
    /// The first activation, or the earliest run if that was before.
    pub began_at: Option<Timestamp>,
    /// Of the configured objects.
    pub objects: BTreeMap<String, Latest>,
    pub reconciliation: Option<LatestReconciliation>,
    #[serde(default)]
    pub check_in: Option<LastCheckIn>,
    /// When a check-in last failed to follow the one before.
    #[serde(default)]
    pub state_replaced_at: Option<Timestamp>,
    #[serde(default)]
    pub agent: Option<AgentStatus>,
}

/// One object's last outcomes.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Latest {
    /// Set while the latest finished manifest is a failed one.
    pub failed: Option<Report>,
    pub delivered: Option<Report>,
}

/// A manifest as it is stored.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Report {
    /// The run's start, or the arrival if that is earlier or all that is known.
    pub run_at: Timestamp,
    pub reported_at: Timestamp,
    pub manifest: Manifest,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LatestReconciliation {
    pub run_id: String,
    pub started_at: Timestamp,
    pub finished_at: Timestamp,
    /// 0.1.0 did not keep it.
    #[serde(default)]
    pub object: Option<String>,
    pub lines: Vec<Reconciliation>,
}

/// One run, with its objects' counts added up.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunBrief {
    pub run_id: String,
    pub started_at: Timestamp,
    /// When its last manifest arrived.
    pub reported_at: Timestamp,
    /// `running` also between two objects, and for ever if the run was killed.
    pub status: RunStatus,
    /// From the start to the last object's end.
    pub seconds: Option<i64>,
    pub received: u64,
    pub stored: u64,
    /// By the Loader.
    pub rejected: u64,
    /// Configured objects that have no manifest, so far.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_reached: Vec<String>,
    /// The object whose manifest is `running`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at_object: Option<String>,
}

/// Sorts the default objects in their order of delivery, then a variant's own.
pub(crate) fn delivery_rank(object: &str) -> usize {
    DEFAULT_OBJECTS.iter().position(|known| *known == object).unwrap_or(DEFAULT_OBJECTS.len())
}

impl RunBrief {
    pub(crate) fn of(reports: &[Report], record: &DesiredState) -> Option<Self> {
        let manifests = || reports.iter().map(|report| &report.manifest);
        let with = |status| manifests().find(|manifest| manifest.status == status);
        let sum = |count: fn(&Manifest) -> u64| manifests().map(count).fold(0, u64::saturating_add);
        let mut not_reached = record.objects.clone();
        not_reached.retain(|object| manifests().all(|manifest| manifest.object != *object));
        not_reached.sort_by_key(|object| delivery_rank(object));

        // A variant's own objects may stand anywhere in the order, so the run can end with any of them.
        let own = DEFAULT_OBJECTS.len();
        let last = record.objects.iter().map(|object| delivery_rank(object)).filter(|rank| *rank < own).max();
        let more_to_come = not_reached.iter().any(|object| delivery_rank(object) >= last.unwrap_or(own));
        let status = match (with(RunStatus::Failed), with(RunStatus::Running)) {
            (Some(_), _) => RunStatus::Failed,
            (None, None) if !more_to_come => RunStatus::Delivered,
            _ => RunStatus::Running,
        };
        let claimed_start = manifests().find_map(|manifest| manifest.started_at);
        let started_at = claimed_start.into_iter().chain(reports.iter().map(|report| report.run_at)).min()?;
        let finished_at = manifests().filter_map(|manifest| manifest.finished_at).max();
        Some(Self {
            run_id: reports.first()?.manifest.run_id.clone(),
            started_at,
            reported_at: reports.iter().map(|report| report.reported_at).max()?,
            status,
            seconds: finished_at
                .map(|end| end.duration_since(claimed_start.unwrap_or(started_at)).as_secs().max(0)),
            received: sum(|manifest| manifest.received),
            stored: sum(|manifest| manifest.stored),
            rejected: sum(|manifest| manifest.rejected),
            not_reached,
            at_object: with(RunStatus::Running).map(|manifest| manifest.object.clone()),
        })
    }

    /// Takes its place among the `recent` ones, which are newest first.
    pub(crate) fn join(self, recent: &mut Vec<Self>) {
        match recent.iter_mut().find(|run| run.run_id == self.run_id) {
            Some(known) => *known = self,
            None => recent.insert(0, self),
        }
        recent.sort_by_key(|run| std::cmp::Reverse(run.started_at));
        recent.truncate(RECENT_RUNS);
    }
}

impl Report {
    /// Keeps what findings need: one reason of each kind, under its most frequent code.
    pub(crate) fn condensed(mut self) -> Self {
        let mut reasons = std::mem::take(&mut self.manifest.reasons);
        reasons.retain(|reason| reason.count > 0);
        reasons.sort_by_key(|reason| std::cmp::Reverse(reason.count));
        let mut by_kind = BTreeMap::<ReasonKind, Reason>::new();
        for Reason { kind, code, count, since, .. } in reasons {
            let since = since.map(|since| since.min(self.reported_at));
            let first = Reason { kind, code: shortened(&code, 100), count: 0, keys: Vec::new(), since };
            let all = by_kind.entry(kind).or_insert(first);
            all.count = all.count.saturating_add(count);
            all.since = all.since.into_iter().chain(since).min();
        }
        self.manifest.reasons = by_kind.into_values().collect();
        self.manifest.error = self.manifest.error.map(|error| shortened(&error, 1000));
        self.manifest.reconciliation = None;
        self
    }
}

pub(crate) fn shortened(text: &str, most: usize) -> String {
    text.char_indices().nth(most).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}
