//! What is remembered of a handler's manifests. Its size does not grow with their number.

use std::collections::{BTreeMap, BTreeSet};

use duebridge_control_api::{HubReport, LastCheckIn, Reason, ReasonKind, Reconciliation};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::agent_status::AgentStatus;
use crate::brief::Report;
use crate::limits::shortened;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Summary {
    /// How many manifests have arrived.
    pub turn: i64,
    pub reported_at: Option<Timestamp>,
    /// Since when the present schedule has been on.
    pub scheduled_since: Option<Timestamp>,
    /// What the schedule was before this time is not known.
    #[serde(default)]
    pub schedule_changed_at: Option<Timestamp>,
    /// Set while the status is `paused`.
    #[serde(default)]
    pub pause: Option<Pause>,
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
    #[serde(default)]
    pub hub: Option<HubStatus>,
    #[serde(default)]
    pub variant: Option<VariantInUse>,
    /// The debtors whose last erasure has failed, without leading zeros.
    #[serde(default)]
    pub half_erased: BTreeSet<String>,
    /// The debtors whose last refresh has not reached the Loader whole, and when that became known.
    #[serde(default)]
    pub half_refreshed: BTreeMap<String, Timestamp>,
}

impl Summary {
    /// Those of whom no later reconciliation has delivered every object. Such a run reports for itself what is still
    /// missing. A delta is not enough, since a refresh also finds the changes that move no date.
    pub fn still_half_refreshed(&self) -> BTreeMap<String, Timestamp> {
        let start = |latest: &Latest| latest.delivered.as_ref().and_then(|report| report.manifest.started_at);
        let delivered_at = self.objects.values().map(start).min().flatten();
        let reconciled_at = delivered_at.min(self.reconciliation.as_ref().map(|latest| latest.started_at));
        let mut debtors = self.half_refreshed.clone();
        debtors.retain(|_, since| Some(*since) >= reconciled_at);
        debtors
    }
}

/// The version that the next run is to use.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct VariantInUse {
    pub name: String,
    pub version: u32,
    /// When that was first noticed.
    pub since: Timestamp,
    /// It rests on an `s4-fica` without them, as 0.1.0's is.
    pub lacks_dunning_rules: bool,
}

/// A hub's last report.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct HubStatus {
    pub seen_at: Timestamp,
    pub report: HubReport,
}

/// Why a data handler is paused. The platform goes on dunning what it has.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Pause {
    #[schema(value_type = String, format = DateTime)]
    pub since: Timestamp,
    pub by: String,
    pub reason: Option<String>,
    /// When it ends by itself.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub until: Option<Timestamp>,
}

impl Pause {
    /// Differs for any other pause, and for none.
    pub(crate) fn stamp(pause: Option<&Self>) -> String {
        let text = serde_json::json!(pause).to_string();
        hex::encode(&ring::digest::digest(&ring::digest::SHA256, text.as_bytes()).as_ref()[..8])
    }
}

/// One object's last outcomes.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Latest {
    /// Set while the latest finished manifest is a failed one.
    pub failed: Option<Report>,
    pub delivered: Option<Report>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LatestReconciliation {
    pub run_id: String,
    pub started_at: Timestamp,
    pub finished_at: Timestamp,
    /// 0.1.0 did not keep it.
    #[serde(default)]
    pub object: Option<String>,
    /// The name and version that the run used.
    #[serde(default)]
    pub variant: Option<(String, u32)>,
    pub lines: Vec<Reconciliation>,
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
        self.manifest.error = self.manifest.error.map(|error| shortened(&error, 2000));
        self.manifest.reconciliation = None;
        self
    }
}
