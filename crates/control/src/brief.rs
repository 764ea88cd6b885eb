//! One run in short. What it was meant to deliver and whether it caught up are decided when it is reported,
//! so that a later change of the record does not rewrite it.

use duebridge_config::DEFAULT_OBJECTS;
use duebridge_control_api::{Manifest, ReasonKind, RunStatus};
use jiff::{SignedDuration, Timestamp};
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

const RECENT_RUNS: usize = 14;
/// A run that says nothing for this long is taken to be dead.
pub(crate) const SILENCE: SignedDuration = SignedDuration::from_hours(1);

// A manifest has no status for these two endings. Collectors of every release begin its `error` with these words.
const PAUSED: &str = "the data handler was paused during the run";
const KILLED: &str = "the run was killed";

/// A manifest as it is stored.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Report {
    /// The run's start, or the arrival if that is earlier or all that is known.
    pub run_at: Timestamp,
    pub reported_at: Timestamp,
    pub manifest: Manifest,
}

/// One run, with its objects' counts added up.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunBrief {
    pub run_id: String,
    pub started_at: Timestamp,
    /// When its last manifest arrived.
    pub reported_at: Timestamp,
    /// `running` also between two objects, and for ever if the run was killed and no later one has said so.
    pub status: RunStatus,
    /// It is `failed` only because a pause stopped it.
    pub paused: bool,
    /// From the start to the last object's end. Nobody knows it of a run that was killed.
    pub millis: Option<u64>,
    pub received: u64,
    pub stored: u64,
    /// By the Loader.
    pub rejected: u64,
    pub unmappable: u64,
    pub held: u64,
    /// Objects that were configured when it began and have no manifest, so far.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub not_reached: Vec<String>,
    /// Objects for which it made up for a run that failed or never started.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub caught_up: Vec<String>,
    /// The object whose manifest is `running`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at_object: Option<String>,
    /// The same for two runs whose errors and reasons differ only in their numbers.
    pub causes: String,
}

/// How a run or one of its objects stands, as a person would say it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum RunState {
    Running,
    /// It has not ended, and says no more.
    Silent,
    Delivered,
    Paused,
    Failed,
}

impl RunState {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Silent => "silent",
            Self::Delivered => "delivered",
            Self::Paused => "paused",
            Self::Failed => "failed",
        }
    }
}

/// Sorts the default objects in their order of delivery, then a variant's own.
pub(crate) fn delivery_rank(object: &str) -> usize {
    DEFAULT_OBJECTS.iter().position(|known| *known == object).unwrap_or(DEFAULT_OBJECTS.len())
}

fn failed_with(manifest: &Manifest, words: &str) -> bool {
    manifest.status == RunStatus::Failed
        && manifest.error.as_ref().is_some_and(|error| error.starts_with(words))
}

/// One that leaves outdated rows open to dunning is a failure all the same.
pub(crate) fn was_paused(manifest: &Manifest) -> bool {
    failed_with(manifest, PAUSED) && manifest.overstated.is_empty()
}

/// The next run writes such a manifest, so its `finished_at` is that run's start.
pub(crate) fn was_killed(manifest: &Manifest) -> bool {
    failed_with(manifest, KILLED)
}

fn counted_as(manifest: &Manifest, kind: ReasonKind) -> u64 {
    let reasons = manifest.reasons.iter().filter(|reason| reason.kind == kind);
    reasons.map(|reason| reason.count).fold(0, u64::saturating_add)
}

/// The part of `rejected_local` that no rule accounts for.
pub(crate) fn unmappable(manifest: &Manifest) -> u64 {
    let unexplained = manifest.rejected_local.saturating_sub(counted_as(manifest, ReasonKind::Rule));
    unexplained.max(counted_as(manifest, ReasonKind::Unmappable))
}

pub(crate) fn dropped_by_rule(manifest: &Manifest) -> u64 {
    manifest.rejected_local.saturating_sub(unmappable(manifest))
}

fn causes(reports: &[Report]) -> String {
    let mut causes = Vec::new();
    for Report { manifest, .. } in reports {
        let error = manifest.error.as_deref().unwrap_or_default().replace(|c: char| c.is_ascii_digit(), "");
        let verdicts: Vec<_> = manifest.reconciliation.iter().flatten().map(|line| line.verdict()).collect();
        let sound = (manifest.adds_up(), manifest.overstated.is_empty());
        causes.push(format!("{} {} {error} {verdicts:?} {sound:?}", manifest.object, manifest.status));
        let reasons = manifest.reasons.iter().filter(|reason| reason.kind != ReasonKind::Rule);
        causes.extend(reasons.map(|reason| format!("{} {:?} {}", manifest.object, reason.kind, reason.code)));
    }
    causes.sort();
    hex::encode(&digest(&SHA256, causes.join("\n").as_bytes()).as_ref()[..8])
}

impl RunBrief {
    /// `expected` are the objects that the run is to deliver. Those that have a manifest may be left out.
    pub(crate) fn of(reports: &[Report], expected: &[String]) -> Option<Self> {
        let manifests = || reports.iter().map(|report| &report.manifest);
        let with = |status| manifests().filter(move |manifest| manifest.status == status);
        let sum = |count: fn(&Manifest) -> u64| manifests().map(count).fold(0, u64::saturating_add);
        let mut not_reached = expected.to_vec();
        not_reached.retain(|object| manifests().all(|manifest| manifest.object != *object));
        not_reached.sort_by_key(|object| delivery_rank(object));

        // A variant's own objects may stand anywhere in the order, so the run can end with any of them.
        let own = DEFAULT_OBJECTS.len();
        let objects = not_reached.iter().chain(manifests().map(|manifest| &manifest.object));
        let last = objects.map(|object| delivery_rank(object)).filter(|rank| *rank < own).max();
        let more_to_come = not_reached.iter().any(|object| delivery_rank(object) >= last.unwrap_or(own));
        let status = match (with(RunStatus::Failed).next(), with(RunStatus::Running).next()) {
            (Some(_), _) => RunStatus::Failed,
            (None, None) if !more_to_come => RunStatus::Delivered,
            _ => RunStatus::Running,
        };
        let claimed_start = manifests().find_map(|manifest| manifest.started_at);
        let started_at = claimed_start.into_iter().chain(reports.iter().map(|report| report.run_at)).min()?;
        let end = manifests().filter_map(|manifest| manifest.finished_at).max();
        let end = end.filter(|_| status.is_finished() && !manifests().any(was_killed));
        let took = end.map(|end| end.duration_since(claimed_start.unwrap_or(started_at)));
        Some(Self {
            run_id: reports.first()?.manifest.run_id.clone(),
            started_at,
            reported_at: reports.iter().map(|report| report.reported_at).max()?,
            status,
            paused: status == RunStatus::Failed && with(RunStatus::Failed).all(was_paused),
            millis: took.and_then(|took| took.as_millis().try_into().ok()),
            received: sum(|manifest| manifest.received),
            stored: sum(|manifest| manifest.stored),
            rejected: sum(|manifest| manifest.rejected),
            unmappable: sum(unmappable),
            held: sum(|manifest| manifest.held),
            not_reached,
            caught_up: Vec::new(),
            at_object: with(RunStatus::Running).next().map(|manifest| manifest.object.clone()),
            causes: causes(reports),
        })
    }

    pub(crate) fn state(&self, now: Timestamp) -> RunState {
        match self.status {
            RunStatus::Delivered => RunState::Delivered,
            RunStatus::Failed if self.paused => RunState::Paused,
            RunStatus::Failed => RunState::Failed,
            _ if now.duration_since(self.reported_at) < SILENCE => RunState::Running,
            _ => RunState::Silent,
        }
    }

    pub(crate) fn state_of(&self, manifest: &Manifest, now: Timestamp) -> RunState {
        match manifest.status {
            RunStatus::Delivered => RunState::Delivered,
            RunStatus::Failed if was_paused(manifest) => RunState::Paused,
            RunStatus::Failed => RunState::Failed,
            _ if self.state(now) == RunState::Running => RunState::Running,
            _ => RunState::Silent,
        }
    }

    /// Whether one of the two, shown in full, tells a reader all about the other but its counts.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        let marks = |run: &Self| (run.status, run.rejected > 0, run.unmappable > 0, run.held > 0);
        self.status.is_finished()
            && marks(self) == marks(other)
            && (&self.causes, &self.not_reached, &self.caught_up)
                == (&other.causes, &other.not_reached, &other.caught_up)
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
