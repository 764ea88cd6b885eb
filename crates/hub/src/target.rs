//! Runs the engine for one target of one pool.

use std::sync::Arc;

use duebridge_engine::store::{Archive, Changes, Chunks};
use duebridge_engine::{
    Error as EngineError, Ledgers, PublicationHandler, Publisher, RowState, Settings, TroubleKind,
};
use duebridge_model::RowTypeId;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::calendar::Calendar;
use crate::connector::Connector;
use crate::error::Result;
use crate::leases::{Held, NamedLease, TTL};
use crate::metrics::Metrics;
use crate::publication::Delivered;
use crate::records::{Keyspace, PAGE, Records, one_by_one};
use crate::signal::News;
use crate::status::{Status, TargetStatus};

pub(crate) struct PoolTarget {
    pub name: String,
    /// The row types that it is sent.
    pub rows: Vec<RowTypeId>,
    /// Whatever publishes to it, or changes its ledgers, holds this.
    pub lease: NamedLease,
    pub pool: duebridge_engine::Pool,
    pub ledgers: Ledgers,
    pub outbox: Arc<dyn Archive>,
    pub handler: Option<Arc<dyn PublicationHandler>>,
    pub connector: Connector,
    pub records: Records,
    pub calendar: Calendar,
    pub metrics: Arc<Metrics>,
}

/// How a target's last pass ended.
#[derive(Debug, Default, Serialize, Deserialize)]
struct LastPass {
    /// The publisher's number for it. If the publisher has a later one, that was cut short.
    pass: u64,
    error: Option<String>,
}

/// Which rows to send again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Resend {
    Rejected,
    Conflict,
    All,
}

impl PoolTarget {
    /// One pass. The target's failure is in the result; an error is the store's.
    pub(crate) fn deliver(&self, held: &Held<'_>, allow_mass_removal: bool) -> Result<Delivered> {
        let mut delivered = Delivered::default();
        let mut pass = 0;
        let outcome = self.publisher(held, allow_mass_removal).and_then(|mut publisher| {
            let outcome = publisher.publish();
            delivered.count(&publisher.state().tallies);
            pass = publisher.state().pass;
            outcome
        });
        match outcome {
            Ok(()) => {}
            Err(EngineError::Target(error)) => {
                tracing::warn!(pool = self.records.pool, target = self.name, error, "a publication failed");
                self.connector.disconnect();
                delivered.fail(error);
            }
            Err(error) => return Err(error.into()),
        }
        let mut changes = Changes::default();
        let last = LastPass { pass, error: delivered.error.clone() };
        self.records.put(Keyspace::Targets, &self.name, &last, &mut changes)?;
        self.records.store.write(Some(&held.lease), &changes)?;
        self.metrics.delivered(&self.records.pool, &self.name, &delivered);
        Ok(delivered)
    }

    fn publisher(&self, held: &Held<'_>, allow_mass_removal: bool) -> Result<Publisher, EngineError> {
        let (format, target) = self.connector.connect().map_err(EngineError::Target)?;
        let settings = Settings {
            name: self.name.clone(),
            format,
            target: Some(target),
            outbox: self.outbox.clone(),
            clock: self.calendar.clock.clone(),
            lease: held.lease.clone(),
            lease_ttl: TTL,
            batch_size: self.connector.config.delivery().batch_size,
            intermediate_states: self.connector.config.intermediate_states,
            handler: self.handler.clone(),
            today: self.calendar.today(),
            // Passes can follow each other within a second, and the same row would draw the same answer.
            retry_rejected: false,
            allow_mass_removal,
            groups: Vec::new(),
            overlap: true,
            deadline: None,
        };
        Publisher::open(&self.pool, settings)
    }

    fn last_pass(&self) -> Result<LastPass> {
        Ok(self.records.get(Keyspace::Targets, &self.name)?.unwrap_or_default())
    }

    pub(crate) fn has_work(&self) -> Result<bool> {
        for &row_type in &self.rows {
            if self.ledgers.has_pending(row_type)? {
                return Ok(true);
            }
        }
        let last = self.last_pass()?;
        Ok(last.error.is_some() || last.pass != self.ledgers.publisher()?.pass)
    }

    /// Marks rows for the next publication, and says how many.
    pub(crate) fn resend(&self, which: Resend) -> Result<u64> {
        let held = self.lease.wait()?;
        let mut publisher = self.publisher(&held, false)?;
        let wanted = |row: &RowState| {
            matches!(
                (which, row.trouble.as_ref().map(|trouble| trouble.kind)),
                (Resend::All, _)
                    | (Resend::Rejected, Some(TroubleKind::Rejected))
                    | (Resend::Conflict, Some(TroubleKind::Conflict))
            )
        };
        let marked: Result<u64, _> =
            self.rows.iter().map(|&row_type| publisher.resend(row_type, &wanted)).sum();
        self.connector.signal.announce(News::Composed);
        Ok(marked?)
    }

    /// The rows in trouble, by their items' keys.
    pub(crate) fn troubled(
        &self,
        row_type: RowTypeId,
        after: Option<&str>,
    ) -> impl Iterator<Item = Result<(String, Vec<RowState>)>> {
        let scan = move |after: Option<&str>, limit| self.ledgers.troubled(row_type, after, limit);
        one_by_one(Chunks::new(PAGE, scan).after(after))
    }

    pub(crate) fn status(&self) -> Result<TargetStatus> {
        let mut status = TargetStatus {
            pending: self.has_work()?,
            outbox: self.ledgers.publisher()?.outbox.len() as u64,
            error: self.last_pass()?.error,
            ..TargetStatus::default()
        };
        for &row_type in &self.rows {
            for entry in self.troubled(row_type, None) {
                for row in &entry?.1 {
                    match Status::of(row) {
                        Status::Held => status.held += 1,
                        Status::Rejected => status.rejected += 1,
                        Status::Conflict => status.conflict += 1,
                        _ => status.unmappable += 1,
                    }
                }
            }
        }
        Ok(status)
    }
}
