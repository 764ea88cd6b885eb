//! Tells a few bad rows from a target that takes nothing, and bounds the requests that either costs. No I/O.
//!
//! Each lane of an object has a budget of failed requests for one pass. When it is spent, the lane is stopped: its
//! remaining rows are held without being sent, the other objects go on, and the pass ends as failed.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::queued::{Cargo, Lane};
use crate::Queued;

/// When the target takes none of this many new rows, it is at fault and not they.
const OUTAGE_ROWS: u64 = 20;
/// The failed requests that a lane may cost before the target has taken one of its rows.
const WITHOUT_SUCCESS: u32 = 20;
/// The same once another lane has shown that there is an outage.
const IN_AN_OUTAGE: u32 = 3;
/// For all lanes together, while the target has taken nothing at all.
const IN_ALL: u32 = 38;
/// For rows that are known to be refused. It is enough to find one among 500 that still is.
const OF_KNOWN_ROWS: u32 = 10;
/// In a row, after the target has taken some. A hundred bad neighbours cost half as many.
const AFTER_SUCCESS: u32 = 400;
/// After so many failures in a row, it is asked again whether the route works at all.
const BETWEEN_ROUTE_CHECKS: u32 = 16;
/// When rows that drew a server error go again, even to a target whose rejected rows otherwise stay.
const AFTER_SERVER_ERROR: SignedDuration = SignedDuration::from_hours(1);

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Breakers {
    /// Of this pass.
    lanes: Vec<Trial>,
    /// A batch has failed too often to be simply kept, so this pass looks for the row at fault in any that fails.
    is_isolating: bool,
    /// The objects whose rows or route have been found at fault, for as long as some of their rows have an error.
    blamed: BTreeSet<String>,
    /// The objects whose rejected rows this pass tries again in any case.
    retrying: BTreeSet<String>,
    /// For each object, how many new rows the target has refused in the passes since it last took one.
    refused: BTreeMap<String, u64>,
    retry_at: BTreeMap<String, Timestamp>,
}

/// How one lane of one object has fared in this pass.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Trial {
    object: String,
    lane: Lane,
    pub has_accepted: bool,
    failed: u32,
    /// The failures since the last success.
    pub streak: u32,
    /// The streak at which the route last took an empty batch.
    route_checked_at: Option<u32>,
    pub is_stopped: bool,
    /// Of the last failure. It names no debtor.
    cause: String,
}

impl Trial {
    fn shows_outage(&self) -> bool {
        self.is_stopped && !self.lane.is_known
    }

    /// Whether it is open if the route works at all.
    pub(super) fn must_check_route(&self) -> bool {
        let known_at = self.route_checked_at.or(self.has_accepted.then_some(0));
        known_at.is_none_or(|streak| self.streak >= streak + BETWEEN_ROUTE_CHECKS)
    }

    pub(super) fn note_route_works(&mut self) {
        self.failed += 1;
        self.route_checked_at = Some(self.streak);
    }
}

impl Breakers {
    pub(crate) fn begin_pass(&mut self, now: Timestamp) {
        self.lanes.clear();
        self.is_isolating = false;
        self.retrying
            .extend(self.retry_at.extract_if(.., |_, at| is_due(*at, now)).map(|(object, _)| object));
    }

    /// Whether a pass should be made for the sake of rows that the target has failed on.
    pub(crate) fn is_retry_due(&self, now: Timestamp) -> bool {
        self.retry_at.values().any(|at| is_due(*at, now))
    }

    pub(crate) fn is_retrying(&self, object: &str) -> bool {
        self.retrying.contains(object)
    }

    /// The object's rows that have an error have been tried again. Says whether that changes anything here.
    pub(crate) fn end_retry(&mut self, object: &str, has_errors_left: bool) -> bool {
        self.retrying.remove(object)
            | (!has_errors_left && (self.refused.remove(object).is_some() | self.blamed.remove(object)))
    }

    pub(super) fn find(&self, batch: &Queued) -> Option<&Trial> {
        self.lanes.iter().find(|trial| trial.lane == batch.lane && trial.object == batch.object)
    }

    pub(super) fn trial(&mut self, batch: &Queued) -> &mut Trial {
        let known =
            self.lanes.iter().position(|trial| trial.lane == batch.lane && trial.object == batch.object);
        let place = known.unwrap_or_else(|| {
            self.lanes.push(Trial { object: batch.object.clone(), lane: batch.lane, ..Trial::default() });
            self.lanes.len() - 1
        });
        &mut self.lanes[place]
    }

    pub(super) fn note_blame(&mut self, object: &str) {
        self.is_isolating = true;
        self.blamed.insert(object.to_owned());
    }

    /// Whether a failure is looked into at once, so that a lasting fault does not hold up two runs of every three.
    pub(super) fn expects_failures(&self, object: &str) -> bool {
        self.is_isolating || self.has_outage() || self.blamed.contains(object)
    }

    pub(super) fn has_outage(&self) -> bool {
        self.lanes.iter().any(Trial::shows_outage)
    }

    /// The lanes that carry the object's current rows and deletes.
    fn current<'a>(&'a self, object: &'a str) -> impl Iterator<Item = &'a Trial> + Clone {
        self.lanes.iter().filter(move |trial| trial.object == object && trial.lane.cargo != Cargo::Blocks)
    }

    pub(super) fn note_success(&mut self, batch: &Queued) {
        let trial = self.trial(batch);
        (trial.has_accepted, trial.streak, trial.route_checked_at) = (true, 0, None);
        if batch.lane.cargo != Cargo::Blocks {
            self.refused.remove(&batch.object);
        }
    }

    /// The target has taken no row of the batch, in so many requests.
    pub(super) fn note_failure(&mut self, batch: &Queued, requests: u32, cause: &str) {
        let trial = self.trial(batch);
        trial.failed += requests;
        trial.streak += 1;
        cause.clone_into(&mut trial.cause);
    }

    /// Every row of the batch now counts as rejected.
    pub(super) fn note_rejected(&mut self, batch: &Queued, now: Timestamp) {
        let is_new = !batch.lane.is_known && batch.lane.cargo != Cargo::Blocks;
        if is_new && !self.current(&batch.object).any(|trial| trial.has_accepted) {
            *self.refused.entry(batch.object.clone()).or_default() += batch.rows as u64;
        }
        if self.refusal(&batch.object).is_some() {
            self.retry_at.insert(batch.object.clone(), now);
        } else if batch.suspect {
            self.retry_at
                .entry(batch.object.clone())
                .or_insert(now.saturating_add(AFTER_SERVER_ERROR).unwrap_or(now));
        }
    }

    /// Whether the batch's lane has spent its budget. `waiting` counts its rows in the outbox.
    pub(super) fn is_spent(&self, batch: &Queued, waiting: u64) -> bool {
        let unused = Trial::default();
        let trial = self.find(batch).unwrap_or(&unused);
        let takes_nothing = !self.lanes.iter().any(|trial| trial.has_accepted);
        let is_total = takes_nothing && self.has_outage();
        let in_all: u32 = self.lanes.iter().map(|trial| trial.failed).sum();
        let has_outage = is_total || self.current(&batch.object).any(Trial::shows_outage);
        let at_stake = waiting + self.refused.get(&batch.object).copied().unwrap_or(0);
        trial.is_stopped
            || (is_total && in_all >= IN_ALL)
            || (batch.lane.is_known && trial.failed >= OF_KNOWN_ROWS)
            || match (trial.has_accepted, has_outage) {
                (true, _) => trial.streak >= AFTER_SUCCESS,
                (false, true) => trial.failed >= IN_AN_OUTAGE,
                (false, false) => {
                    let is_plain = takes_nothing && in_all >= WITHOUT_SUCCESS + 2 * IN_AN_OUTAGE;
                    at_stake >= OUTAGE_ROWS
                        && trial.failed >= if is_plain { IN_AN_OUTAGE } else { WITHOUT_SUCCESS }
                }
            }
    }

    /// The batch's rows are held without being sent, and so are all that follow in its lane.
    pub(super) fn stop(&mut self, batch: &Queued, now: Timestamp) {
        let last_cause =
            self.lanes.iter().rev().find(|trial| !trial.cause.is_empty()).map(|it| it.cause.clone());
        let trial = self.trial(batch);
        trial.is_stopped = true;
        if trial.cause.is_empty() {
            trial.cause = last_cause.unwrap_or_default();
        }
        if !batch.lane.is_known && batch.lane.cargo != Cargo::Blocks {
            if !trial.has_accepted {
                let refused = self.refused.entry(batch.object.clone()).or_default();
                *refused = OUTAGE_ROWS.max(*refused);
            }
            self.retry_at.insert(batch.object.clone(), now);
        }
    }

    /// Why this pass has failed for the object although it could go on, with the remedy.
    pub(crate) fn refusal(&self, object: &str) -> Option<String> {
        let mut lanes = self.current(object);
        let is_outage = self.refused.get(object).is_some_and(|rows| *rows >= OUTAGE_ROWS);
        let stopped = lanes.clone().find(|trial| trial.shows_outage());
        let trial = stopped.or_else(|| lanes.find(|trial| is_outage && trial.failed > 0))?;
        Some(format!(
            "the Loader takes no {}rows of {object}: {}. They are listed as rejected or held, and go again next time. \
             Read the Loader's own words there, and compare its format with `delivery.api` and the variant",
            if trial.has_accepted { "more " } else { "" },
            trial.cause
        ))
    }
}

/// A time that lies too far ahead was set by a wrong clock.
fn is_due(at: Timestamp, now: Timestamp) -> bool {
    at <= now || at.duration_since(now) > AFTER_SERVER_ERROR
}
