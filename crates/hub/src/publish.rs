//! Runs the engine's publisher for each of a pool's targets, and keeps the history of that.

use std::collections::BTreeMap;

use duebridge_engine::store::Changes;
use duebridge_engine::{Error as EngineError, Publisher, PublisherState, RowState, Settings, TroubleKind};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::error::Result;
use crate::history::{Entry, Ticket};
use crate::leases::{Held, TTL};
use crate::outlet::Outlet;
use crate::pool::{Pool, Space};
use crate::signal::News;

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

/// How a target's last pass ended.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct LastPass {
    /// The publisher's number for it. If the publisher has a later one, that was cut short.
    pass: u64,
    pub error: Option<String>,
}

/// Which rows to send again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Resend {
    Rejected,
    Conflict,
    All,
}

impl Entry for Publication {
    const SPACE: Space = Space::Publications;

    fn ticket(&self) -> Ticket {
        Ticket { id: self.id, time: self.finished_at }
    }
}

impl Delivered {
    fn fail(&mut self, error: impl ToString) {
        (self.status, self.error) = (PublicationStatus::Failed, Some(error.to_string()));
    }

    fn count(&mut self, state: &PublisherState) {
        for (object, tally) in &state.tallies {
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

impl Pool {
    pub(crate) fn outlet_lease(&self, outlet: &Outlet) -> String {
        format!("hub/{}/publish/{}", self.name, outlet.name)
    }

    fn hold_outlet(&self, outlet: &Outlet) -> Result<Held<'_>> {
        self.shared.leases.wait_for(&self.outlet_lease(outlet), "another publication to this target")
    }

    /// All targets go at once, so that one that is down holds up no other.
    pub(crate) fn publish(&self, outlets: &[&Outlet], allow_mass_removal: bool) -> Result<Publication> {
        let started_at = Timestamp::now();
        let deliver = |outlet: &Outlet| {
            let outcome =
                self.hold_outlet(outlet).and_then(|held| self.deliver(outlet, &held, allow_mass_removal));
            let failed = |error| {
                let mut delivered = Delivered::default();
                delivered.fail(error);
                delivered
            };
            (outlet.name.clone(), outcome.unwrap_or_else(failed))
        };
        let targets = std::thread::scope(|scope| {
            let running: Vec<_> = outlets.iter().map(|outlet| scope.spawn(|| deliver(outlet))).collect();
            let ended = running.into_iter().map(|thread| thread.join());
            ended.map(|outcome| outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
        });
        self.record_publication(targets, started_at)
    }

    pub(crate) fn record_publication(
        &self,
        targets: BTreeMap<String, Delivered>,
        started_at: Timestamp,
    ) -> Result<Publication> {
        let Ticket { id, time: finished_at } = self.next_ticket::<Publication>()?;
        let failed = targets.values().any(|target| target.error.is_some());
        let status = if failed { PublicationStatus::Failed } else { PublicationStatus::Completed };
        let publication = Publication { id, status, targets, started_at, finished_at };
        let mut changes = Changes::default();
        self.record(&publication, &mut changes)?;
        self.store().write(None, &changes)?;
        Ok(publication)
    }

    /// One pass. The target's failure is in the result; an error is the store's.
    pub(crate) fn deliver(
        &self,
        outlet: &Outlet,
        held: &Held<'_>,
        allow_mass_removal: bool,
    ) -> Result<Delivered> {
        let (mut delivered, mut pass) = (Delivered::default(), 0);
        let outcome = self.publisher(outlet, held, allow_mass_removal).and_then(|mut publisher| {
            let outcome = publisher.publish();
            delivered.count(publisher.state());
            pass = publisher.state().pass;
            outcome
        });
        match outcome {
            Ok(()) => {}
            Err(EngineError::Target(error)) => {
                tracing::warn!(pool = self.name, target = outlet.name, error, "a publication failed");
                outlet.connector.disconnect();
                delivered.fail(error);
            }
            Err(error) => return Err(error.into()),
        }
        let (mut changes, last) = (Changes::default(), LastPass { pass, error: delivered.error.clone() });
        changes.then(&self.space(Space::Targets)).put(&outlet.name, &serde_json::to_vec(&last)?);
        self.store().write(Some(&held.lease), &changes)?;
        self.shared.metrics.delivered(&self.name, &outlet.name, &delivered);
        Ok(delivered)
    }

    fn publisher(
        &self,
        outlet: &Outlet,
        held: &Held<'_>,
        allow_mass_removal: bool,
    ) -> Result<Publisher, EngineError> {
        let (format, target) =
            outlet.connector.connect().map_err(|error| EngineError::Target(error.to_string()))?;
        let settings = Settings {
            name: outlet.name.clone(),
            format,
            target: Some(target),
            outbox: self.shared.outbox.clone(),
            clock: self.shared.signal.clone(),
            lease: held.lease.clone(),
            lease_ttl: TTL,
            batch_size: outlet.connector.delivery.batch_size,
            intermediate_states: outlet.intermediate_states,
            handler: outlet.handler.clone(),
            today: self.today(),
            // Passes can follow each other within a second, and the same row would draw the same answer.
            retry_rejected: false,
            allow_mass_removal,
            groups: Vec::new(),
            overlap: true,
            deadline: None,
        };
        Publisher::open(&self.canonical, settings)
    }

    pub(crate) fn last_pass(&self, outlet: &Outlet) -> Result<LastPass> {
        Ok(self.get(Space::Targets, &outlet.name)?.unwrap_or_default())
    }

    pub(crate) fn has_work(&self, outlet: &Outlet) -> Result<bool> {
        for &row_type in &outlet.rows {
            if outlet.ledgers.has_pending(row_type)? {
                return Ok(true);
            }
        }
        let last = self.last_pass(outlet)?;
        Ok(last.error.is_some() || last.pass != outlet.ledgers.publisher()?.pass)
    }

    /// Marks rows for the next publication, and says how many.
    pub(crate) fn resend(&self, outlet: &Outlet, which: Resend) -> Result<u64> {
        let held = self.hold_outlet(outlet)?;
        let mut publisher = self.publisher(outlet, &held, false)?;
        let wanted = |row: &RowState| {
            matches!(
                (which, row.trouble.as_ref().map(|trouble| trouble.kind)),
                (Resend::All, _)
                    | (Resend::Rejected, Some(TroubleKind::Rejected))
                    | (Resend::Conflict, Some(TroubleKind::Conflict))
            )
        };
        let marked: Result<u64, _> =
            outlet.rows.iter().map(|&row_type| publisher.resend(row_type, &wanted)).sum();
        self.shared.signal.announce(News::Composed);
        Ok(marked?)
    }
}
