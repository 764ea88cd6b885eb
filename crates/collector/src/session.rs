//! One step's hold on a run: the model, the engine, and the state as this step changes it.

use std::sync::Arc;

use duebridge_engine::store::Lease;
use duebridge_engine::{Commit, Engine, IntermediateStates, Pool, Publisher, Route, Settings};
use duebridge_model::{Model, RowTypeId};
use jiff::Timestamp;
use jiff::civil::Date;

use crate::error::Halt;
use crate::itinerary::{Task, itinerary};
use crate::read::ReadAhead;
use crate::state::{POOL, Position, Run, State, TARGET};
use crate::{Flags, Host, Next, RunError, mapping};

/// After a [`Halt`] its state may be ahead of the store's, so no further task is done with it.
pub(crate) struct Session<'a> {
    pub host: &'a Host,
    pub model: Arc<Model>,
    pub pool: Pool,
    pub publisher: Publisher,
    pub lease: Lease,
    /// The configured row types.
    pub rows: Vec<RowTypeId>,
    /// Without its `run`, which is the next field.
    pub state: State,
    pub run: Run,
    pub today: Date,
    pub deadline: Option<Timestamp>,
    pub ahead: ReadAhead,
}

impl<'a> Session<'a> {
    pub(crate) fn open(
        host: &'a Host,
        model: &Model,
        lease: Lease,
        flags: &Flags,
        today: Date,
        deadline: Option<Timestamp>,
    ) -> Result<Self, RunError> {
        let rows = mapping::objects(&host.config, model)?;
        let route = Route { pool: POOL.to_owned(), target: TARGET.to_owned(), rows: rows.clone() };
        let pool = Engine::open(host.store.clone(), model, vec![route])?.pool(POOL);
        let settings = Settings {
            name: TARGET.to_owned(),
            format: host.format.clone(),
            target: host.loader.clone().filter(|_| host.can(Next::Deliver)),
            outbox: host.outbox.clone(),
            clock: host.clock.clone(),
            lease: lease.clone(),
            lease_ttl: host.lease_ttl,
            batch_size: host.config.delivery.batch_size,
            intermediate_states: IntermediateStates::Hold,
            handler: None,
            today,
            retry_rejected: true,
            allow_mass_removal: flags.allow_mass_removal,
            groups: host.config.company_codes.clone(),
            overlap: host.overlap,
            deadline,
        };
        let publisher = Publisher::open(&pool, settings)?;
        let mut state = State::of(publisher.state())?;
        let (model, run) = (pool.model().clone(), state.run.take().unwrap_or_default());
        Ok(Self {
            host,
            model,
            pool,
            publisher,
            lease,
            rows,
            state,
            run,
            today,
            deadline,
            ahead: ReadAhead::default(),
        })
    }

    /// `commit` with the state as it is now.
    pub(crate) fn checkpoint(&self, commit: Commit) -> Result<Commit, RunError> {
        let state =
            State { run: Some(self.run.clone()).filter(|run| !run.id.is_empty()), ..self.state.clone() };
        Ok(Commit { checkpoint: Some(serde_json::to_value(state)?), ..commit })
    }

    pub(crate) fn save(&mut self, commit: Commit) -> Result<(), Halt> {
        Ok(self.publisher.commit(self.checkpoint(commit)?)?)
    }

    pub(crate) fn out_of_time(&self) -> bool {
        self.deadline.is_some_and(|deadline| self.host.clock.now() >= deadline)
    }

    pub(crate) fn task(&self) -> Option<(RowTypeId, Task)> {
        let tasks =
            itinerary(&self.model, &self.rows, self.run.mode, self.host.config.sap.start_date.is_some());
        tasks.get(self.run.task).copied()
    }

    /// Moves on within the task, or at its [end](Position::End) to the next. The next commit stores it.
    pub(crate) fn move_to(&mut self, position: Position) {
        self.run.position = position;
        if self.run.position == Position::End {
            (self.run.task, self.run.position) = (self.run.task + 1, Position::Start);
        }
    }

    pub(crate) fn save_at(&mut self, position: Position) -> Result<(), Halt> {
        self.move_to(position);
        self.save(Commit::default())
    }
}
