//! The pipeline to the Loader, together with the collector's state, which is that pipeline's checkpoint.

use std::sync::Arc;

use duebridge_control_api::{Manifest, Mapping, Overstated, Reason, ReasonKind};
use duebridge_engine::source::RunContext;
use duebridge_engine::store::{Lease, WriteBatch};
use duebridge_engine::{
    Checkpoint, Destination, Engine, Error, IntermediateStates, Pass, Pipeline, Pool, Retries, Route, Search,
    Settings, Total, Variant,
};
use duebridge_model::{Model, RawTypeId, RowTypeId};
use jiff::civil::Date;
use jiff::{Timestamp, ToSpan};

use crate::state::{POOL, Run, State, TARGET};
use crate::{Flags, Host, Next, RunError, custody, history, interruption, manifest, mapping, moved, plan};

const KILLED: &str = "the run was killed or lost its state before it could finish. Nothing is lost: a later run goes on from it";

/// After an error its state may be ahead of the store's, so no further task is done with it.
pub(crate) struct Workspace {
    pub pool: Pool,
    pub pipeline: Pipeline,
    /// The configured row types.
    pub rows: Vec<RowTypeId>,
    /// Without its `run`, which is the next field.
    pub state: State,
    pub run: Run,
    pub settings: Settings,
}

/// What a workspace is opened for.
pub(crate) struct Purpose {
    pub lease: Lease,
    pub flags: Flags,
    pub today: Date,
    pub deadline: Option<Timestamp>,
    pub retries: Retries,
    pub heeds_pause: bool,
}

impl Workspace {
    /// Fails if SAP's or the Loader's address has changed and the flags do not say what that means.
    pub(crate) fn open(host: &Host, model: &Model, purpose: Purpose) -> Result<Self, RunError> {
        let rows = mapping::objects(&host.config, model)?;
        let route = Route { pool: POOL.to_owned(), target: TARGET.to_owned(), rows: rows.clone() };
        let pool = Engine::open(host.store.clone(), model, vec![route])?.pool(POOL);
        let settings = Settings {
            overlap: host.overlap.clone(),
            slice: host.slice,
            deadline: purpose.deadline,
            interrupted: interruption::watch(host, purpose.heeds_pause),
            most_removed: purpose.flags.most_removed.clone(),
            ..Settings::new(purpose.lease, host.lease_ttl, host.clock.clone(), purpose.today)
        };
        let destination = Destination {
            name: TARGET.to_owned(),
            address: moved::loader_address(&host.config),
            format: host.format.clone(),
            target: host.loader.clone().filter(|_| host.can(Next::Deliver)),
            outbox: host.outbox.clone(),
            batch_size: host.config.delivery.batch_size,
            intermediate_states: IntermediateStates::Hold,
            handler: None,
            retries: purpose.retries,
            allow_mass_removal: purpose.flags.allow_mass_removal,
            groups: host.config.company_codes.clone(),
            owns_pool: true,
            journal_days: host.config.journal_days,
        };
        let pipeline =
            Pipeline::attach(&pool, settings.clone(), destination, purpose.flags.moved.map(Into::into))
                .map_err(moved::explain)?;
        let mut state = State::of(pipeline.status())?;
        mapping::update_format_1_scopes(host, &mut state)?;
        let run = state.run.take().unwrap_or_default();
        moved::follow(&mut state, &host.config, purpose.flags.moved)?;
        Ok(Self { pool, pipeline, rows, state, run, settings })
    }

    /// The state as it is now, with these records.
    pub(crate) fn checkpoint(&self, records: WriteBatch) -> Result<Checkpoint, Error> {
        let state =
            State { run: Some(self.run.clone()).filter(|run| !run.id.is_empty()), ..self.state.clone() };
        Ok(Checkpoint { position: Some(serde_json::value::to_raw_value(&state)?), records })
    }

    pub(crate) fn save(&mut self) -> Result<(), Error> {
        self.pipeline.save(self.checkpoint(WriteBatch::default())?)
    }

    /// A pass that the journal names after this run and this variant.
    pub(crate) fn pass(&self, run: &Run, mapping: &Mapping) -> Pass {
        let variant = Variant {
            name: mapping.variant.clone(),
            version: mapping.version,
            fingerprint: self.model().fingerprint(),
        };
        Pass { run_id: run.id.clone(), variant, ..Pass::default() }
    }

    /// Has the run fail if the Loader takes no rows of this type, and gives the name of that failure.
    pub(crate) fn note_refusal(&mut self, row_type: RowTypeId) -> Option<String> {
        let object = &self.pool.model().rows[row_type].name;
        let name = format!("delivery of {object}");
        self.run.failures.insert(name.clone(), self.pipeline.status().refusal(object)?);
        Some(name)
    }

    /// Begins a run, and moves the one before it into the history, as failed if it never ended.
    pub(crate) fn begin(&mut self, host: &Host, run: Run, pass: Pass) -> Result<(), RunError> {
        let mut records = WriteBatch::default();
        if !self.run.id.is_empty() {
            self.end_with(KILLED);
            records =
                history::file(&*host.store, &self.run, self.pipeline.status().pass, host.control.is_some())?;
        }
        // Always later than the last run's, whose last load may have landed in part without using up its number.
        self.state.arrival =
            run.started_at.max(self.state.arrival.saturating_add(1.microsecond()).unwrap_or(run.started_at));
        self.run = run;
        custody::compare_with_folder(host, self)?;
        Ok(self.pipeline.begin(pass, self.checkpoint(records)?)?)
    }

    /// The current object's manifest, unless the run has ended.
    pub(crate) fn running(&self) -> Option<Manifest> {
        let running =
            manifest::running(&self.run, |object| self.pipeline.status().tallies.get(object).cloned())?;
        let row = self.model().row(&running.object).map(|row_type| &self.model().rows[row_type]);
        Some(Manifest { carries_balance: row.is_some_and(|row| row.has_balance()), ..running })
    }

    /// As [`Self::running`], and a first read shows how far it has come although none of its rows is compared yet.
    pub(crate) fn progress(&self) -> Option<Manifest> {
        let running = self.running()?;
        let deferred = self.pipeline.status().tallies.get(&running.object).map_or(0, |tally| tally.deferred);
        Some(Manifest { received: running.received.max(deferred), ..running })
    }

    /// Ends the run with its current object failed, unless it has ended. The next commit stores it.
    pub(crate) fn end_with(&mut self, error: &str) {
        let failed = self.running().map(|running| Manifest {
            // The failure may be the store's, and must be reported all the same.
            overstated: self
                .model()
                .row(&running.object)
                .and_then(|row| self.overstated(row).ok())
                .unwrap_or_default(),
            ..manifest::failed(running, error, self.settings.clock.now())
        });
        self.run.manifests.extend(failed);
        self.run.ended = true;
    }

    pub(crate) fn overstated(&self, row_type: RowTypeId) -> Result<Vec<Overstated>, Error> {
        if self.model().rows[row_type].blocking.is_none() {
            return Ok(Vec::new());
        }
        let line = |Total { group, currency, count, amount, .. }| Overstated {
            company_code: group,
            currency,
            count,
            amount,
        };
        Ok(self.pipeline.overstated(row_type)?.0.into_iter().map(line).collect())
    }

    /// The deletes that are held at the sources which are read for this row type. They are in no tally.
    pub(crate) fn held_at_sources(&self, row_type: RowTypeId) -> Vec<Reason> {
        let reason = |raw: RawTypeId| {
            let code = self.model().raws[raw].name.clone();
            let count = *self.run.held.get(&code)?;
            Some(Reason { kind: ReasonKind::MassRemoval, code, count, keys: Vec::new(), since: None })
        };
        plan::reads(self.model(), &self.rows, row_type).filter_map(reason).collect()
    }

    /// What the sources are told of the run.
    pub(crate) fn context(&self) -> RunContext {
        let settings = self.settings.clone();
        RunContext {
            id: self.run.id.clone(),
            mode: self.run.mode,
            debtor: None,
            parents_of: None,
            after_failure: false,
            is_behind: false,
            allow_mass_removal: self.run.flags.allow_mass_removal,
            most_removed: self.run.flags.most_removed.clone(),
            first_day: self.run.first_day,
            today: settings.today,
            arrival: self.state.arrival,
            pool: self.pool.clone(),
            ledgers: self.pipeline.ledgers().clone(),
            rows: self.rows.clone(),
            is_out_of_time: Arc::new(move || settings.is_out_of_time()),
            search: Search::default(),
        }
    }

    /// Whether this run has failed to read documents of this row type, of which some may therefore be half known.
    pub(crate) fn lacks_documents(&self, row_type: RowTypeId) -> bool {
        self.unread_documents(row_type).next().is_some()
    }

    /// The raw types of those documents.
    pub(crate) fn unread_documents(&self, row_type: RowTypeId) -> impl Iterator<Item = RawTypeId> {
        self.model().rows[row_type].reads.iter().copied().filter(|&raw_type| {
            let raw = &self.model().raws[raw_type];
            raw.has_whole_documents()
                && self.run.failures.contains_key(&raw.name)
                && self.state.sources.get(&raw.name).is_some_and(|source| source.has_failed)
        })
    }

    /// The names of the configured row types.
    pub(crate) fn objects(&self) -> Vec<String> {
        self.rows.iter().map(|&row_type| self.model().rows[row_type].name.clone()).collect()
    }

    pub(crate) fn model(&self) -> &Arc<Model> {
        self.pool.model()
    }
}
