//! Runs the engine for one target of one pool.

use std::sync::Arc;

use duebridge_engine::store::{Archive, Chunks, WriteBatch};
use duebridge_engine::{
    Checkpoint, Destination, Erasure, Error as EngineError, Extent, IntermediateStates, Ledgers, Moved, Pass,
    Pipeline, PipelineState, Progress, PublicationHandler, Retries, RowErrorKind, RowState, Settings,
    Threads, Variant,
};
use duebridge_model::RowTypeId;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::calendar::Calendar;
use crate::connector::Connector;
use crate::erased::Keys;
use crate::error::Result;
use crate::leases::{Held, NamedLease};
use crate::metrics::Metrics;
use crate::publication::Delivered;
use crate::records::{Keyspace, PAGE, Records, one_by_one};
use crate::signal::News;
use crate::size::STEP_BYTES;
use crate::status::{Status, TargetStatus};
use crate::unfinished::UnfinishedReplay;

pub(crate) struct PoolTarget {
    pub name: String,
    /// The row types that it is sent.
    pub rows: Vec<RowTypeId>,
    pub journal_days: u32,
    /// Whatever publishes to it, or changes its ledgers, holds this.
    pub lease: NamedLease,
    pub pool: duebridge_engine::Pool,
    pub ledgers: Ledgers,
    pub outbox: Arc<dyn Archive>,
    pub handler: Option<Arc<dyn PublicationHandler>>,
    pub threads: Arc<dyn Threads>,
    pub connector: Connector,
    pub records: Records,
    pub calendar: Calendar,
    pub metrics: Arc<Metrics>,
}

/// How a target's last pass ended.
#[derive(Debug, Default, Serialize, Deserialize)]
struct LastPass {
    /// The pipeline's number for it. If the pipeline has a later one, that was cut short.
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
        if self.waits_for_replay()? {
            delivered.fail("a replay has not ended yet; publish again once it has");
            return Ok(delivered);
        }
        let mut pass = 0;
        let outcome = self.attach(held, allow_mass_removal, None).and_then(|mut pipeline| {
            let variant = Variant { fingerprint: self.pool.model().fingerprint(), ..Variant::default() };
            let run_id = format!("{}-{}", self.name, pipeline.status().pass + 1);
            pipeline.begin(Pass { run_id, variant, ..Pass::default() }, Checkpoint::default())?;
            let outcome = [Extent::Preparation, Extent::Everything].into_iter().try_for_each(|extent| {
                while pipeline.publish(extent, &self.rows)? == Progress::More {}
                Ok(())
            });
            delivered.count(&pipeline.status().tallies);
            pass = pipeline.status().pass;
            let refusal = self
                .rows
                .iter()
                .find_map(|&row| pipeline.status().refusal(&self.pool.model().rows[row].name));
            outcome.and(refusal.map_or(Ok(()), |error| Err(EngineError::Target(error))))
        });
        match outcome {
            Ok(()) => {}
            Err(EngineError::Target(error)) => {
                tracing::warn!(pool = self.records.pool, target = self.name, error, "a publication failed");
                self.connector.disconnect();
                delivered.fail(error);
            }
            Err(EngineError::Interrupted) => {
                delivered.fail("the hub was stopped. The next start goes on from here")
            }
            Err(moved @ EngineError::Moved { .. }) => {
                delivered.fail(format!(
                    "{moved}; give all hubs on this state the same settings, and restart this one"
                ));
            }
            Err(error) => return Err(error.into()),
        }
        let mut changes = WriteBatch::default();
        let last = LastPass { pass, error: delivered.error.clone() };
        self.records.put(Keyspace::Targets, &self.name, &last, &mut changes)?;
        self.records.store.write(Some(&held.lease), &changes)?;
        self.metrics.delivered(&self.records.pool, &self.name, &delivered);
        Ok(delivered)
    }

    pub(crate) fn waits_for_replay(&self) -> Result<bool> {
        Ok(UnfinishedReplay::of(&self.records)?.is_some())
    }

    fn attach(
        &self,
        held: &Held<'_>,
        allow_mass_removal: bool,
        moved: Option<Moved>,
    ) -> Result<Pipeline, EngineError> {
        let (format, target) = self.connector.connect().map_err(EngineError::Target)?;
        let config = &self.connector.config;
        let destination = Destination {
            name: self.name.clone(),
            address: config.address(),
            format,
            target: Some(target),
            outbox: self.outbox.clone(),
            batch_size: config.delivery().batch_size,
            intermediate_states: config.intermediate_states,
            handler: self.handler.clone(),
            // Passes can follow each other within a second, and the same row would draw the same answer.
            retries: Retries::None,
            allow_mass_removal,
            groups: Vec::new(),
            owns_pool: false,
            journal_days: self.journal_days,
        };
        let signal = self.connector.signal.clone();
        let settings = Settings {
            step_bytes: Some(STEP_BYTES),
            overlap: Some(self.threads.clone()),
            interrupted: Arc::new(move || signal.is_closing()),
            ..held.settings(&self.calendar)
        };
        Pipeline::attach(&self.pool, settings, destination, moved)
    }

    /// Stores the configured address. If rows were sent to another one, `moved` must say what that means.
    ///
    /// 0.1.0 did not store where its rows went. Unless `moved` says, they are all sent again if the target takes updates.
    pub(crate) fn follow_address(&self, moved: Option<Moved>) -> Result<()> {
        let config = &self.connector.config;
        if self.ledgers.state()?.address == Some(config.address()) {
            return Ok(());
        }
        let held = self.lease.wait()?;
        let is_in_doubt =
            moved.is_none() && self.ledgers.state()?.address.is_none() && self.ledgers.has_any_row()?;
        if is_in_doubt && config.intermediate_states == IntermediateStates::Once {
            return Err(
                EngineError::Moved { from: "not stored by 0.1.0".into(), to: config.address() }.into()
            );
        }
        let moved = moved.or(is_in_doubt.then_some(Moved::Resend));
        Ok(self.attach(&held, false, moved)?.save(Checkpoint::default())?)
    }

    /// Whether the next publication has to look at every item, as after a change of the settings or the model.
    pub(crate) fn is_behind(&self, state: &PipelineState) -> Result<bool> {
        Ok(self.ledgers.needs_review(state, self.connector.config.intermediate_states)?)
    }

    fn last_pass(&self) -> Result<LastPass> {
        Ok(self.records.get(Keyspace::Targets, &self.name)?.unwrap_or_default())
    }

    /// Why the last publication failed.
    pub(crate) fn last_error(&self) -> Result<Option<String>> {
        Ok(self.last_pass()?.error)
    }

    pub(crate) fn has_work(&self) -> Result<bool> {
        for &row_type in &self.rows {
            if self.ledgers.has_pending(row_type)? || self.ledgers.is_due(row_type, self.calendar.today())? {
                return Ok(true);
            }
        }
        let last = self.last_pass()?;
        let state = self.ledgers.state()?;
        let is_due = state.is_retry_due(self.calendar.clock.now());
        Ok(is_due || last.error.is_some() || last.pass != state.pass || self.is_behind(&state)?)
    }

    /// Marks rows for the next publication, and says how many.
    pub(crate) fn resend(&self, which: Resend) -> Result<u64> {
        let held = self.lease.wait()?;
        let mut pipeline = self.attach(&held, false, None)?;
        let wanted = |row: &RowState| {
            matches!(
                (which, row.error.as_ref().map(|error| error.kind)),
                (Resend::All, _)
                    | (Resend::Rejected, Some(RowErrorKind::Rejected))
                    | (Resend::Conflict, Some(RowErrorKind::Conflict))
            )
        };
        let marked: Result<u64, _> =
            self.rows.iter().map(|&row_type| pipeline.resend(row_type, &wanted)).sum();
        self.connector.signal.announce(News::Composed);
        Ok(marked?)
    }

    /// Deletes the rows of items that the pool no longer has, and takes them out of the journal.
    pub(crate) fn erase(&self, items: &Keys) -> Result<Erasure> {
        let held = self.lease.wait()?;
        let outcome = self.attach(&held, true, None).and_then(|mut pipeline| pipeline.erase_rows(items));
        Ok(outcome.inspect_err(|_| self.connector.disconnect())?)
    }

    /// The rows that have an error, by their items' keys.
    pub(crate) fn rejects(
        &self,
        row_type: RowTypeId,
        after: Option<&str>,
    ) -> impl Iterator<Item = Result<(String, Vec<RowState>)>> {
        let scan = move |after: Option<&str>, limit| self.ledgers.rejects(row_type, after, limit);
        one_by_one(Chunks::new(PAGE, scan).after(after))
    }

    pub(crate) fn status(&self) -> Result<TargetStatus> {
        let mut status = TargetStatus {
            pending: self.waits_for_replay()? || self.has_work()?,
            outbox: self.ledgers.state()?.outbox.len() as u64,
            error: self.last_error()?,
            ..TargetStatus::default()
        };
        for &row_type in &self.rows {
            for entry in self.rejects(row_type, None) {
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
