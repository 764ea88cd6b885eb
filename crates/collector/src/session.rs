//! One step's hold on a run: the model, the engine, and the state as this step changes it.

use std::sync::Arc;

use duebridge_engine::{Commit, Engine, IntermediateStates, Pool, Publisher, Route, Settings};
use duebridge_model::Model;
use duebridge_ports::Lease;
use jiff::Timestamp;
use jiff::civil::Date;

use crate::error::Halt;
use crate::itinerary::{Task, itinerary};
use crate::read::{self, ReadAhead};
use crate::state::{POOL, Position, Reset, Run, State, TARGET};
use crate::{Flags, Host, Next, RunError, mapping};

/// After any [`Halt`] its state may be ahead of the store's, so it is dropped.
pub(crate) struct Session<'a> {
    pub host: &'a Host,
    pub model: Arc<Model>,
    pub pool: Pool,
    pub publisher: Publisher,
    pub lease: Lease,
    /// The configured row types.
    pub rows: Vec<usize>,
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

    pub(crate) fn task(&self) -> Option<(usize, Task)> {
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

    /// Does one unit of the current task.
    pub(crate) fn advance(&mut self) -> Result<(), Halt> {
        let (row_type, task) = self.task().ok_or_else(duebridge_engine::Error::damaged)?;
        if self.host.only == Some(Next::Deliver) {
            self.publisher.flush()?;
        }
        match task {
            Task::Announce => return self.announce(),
            Task::Fetch(raw, read) => return self.read(row_type, raw, read),
            Task::Settle => self.publisher.flush()?,
            Task::Conclude => return self.conclude(row_type),
            _ => self.host.require(Next::Transform)?,
        }
        let position = match task {
            Task::Reset => self.reset()?,
            Task::Want(raw) => self.want(raw)?,
            Task::Sweep(raw) => return self.sweep(raw),
            Task::Pending => {
                let seen = self.counter(row_type, None);
                if self.publisher.plan_pending(row_type, &seen)? {
                    return Ok(());
                }
                Position::End
            }
            Task::Retry => {
                let last = self.publisher.plan_troubled(row_type, self.run.position.key())?;
                last.map_or(Position::End, Position::After)
            }
            Task::Remove => self.publisher.remove(row_type).map(|()| Position::End)?,
            Task::Total => self.total(row_type)?,
            _ => Position::End,
        };
        self.save_at(position)
    }

    fn reset(&mut self) -> Result<Position, Halt> {
        match self.state.reset {
            Some(Reset::Wipe) => self.publisher.wipe()?,
            Some(Reset::Resend) => {
                self.publisher.flush()?;
                let (round, after) = self.run.position.round();
                if let Some(&row_type) = self.rows.get(round as usize) {
                    let (_, last) = self.publisher.resend_some(row_type, after.as_deref(), &|_| true)?;
                    return Ok(Position::Round(round + u64::from(last.is_none()), last));
                }
            }
            None => {}
        }
        self.state.reset = None;
        if self.state.full_read.as_ref().is_some_and(|full| full.prepared) {
            return Ok(Position::End);
        }
        let mut stored = false;
        for raw in self.model.raws.iter().filter(|raw| raw.odata.is_some()) {
            self.publisher.clear(&read::seen_space(raw))?;
            if self.state.full_read.is_some() {
                read::wanted_spaces(raw).iter().try_for_each(|space| self.publisher.clear(space))?;
            }
            if let Some((item_type, _)) = raw.snapshots().next() {
                stored |= !self.pool.scan(item_type, None, 1)?.is_empty();
            }
        }
        if let Some(full) = &mut self.state.full_read {
            (full.prepared, full.sweep) = (true, stored);
            // It meets every row again, and sets aside anew those that still have no key.
            self.publisher.clear(read::SET_ASIDE)?;
        }
        self.state.seen = 0;
        self.publisher.forget_read_totals();
        Ok(Position::End)
    }

    fn total(&mut self, row_type: usize) -> Result<Position, Halt> {
        let mut after = self.run.position.key().map(str::to_owned);
        while let Some(last) =
            self.publisher.ledgers().sum_some(row_type, after.as_deref(), &mut self.run.totals)?
        {
            if self.out_of_time() {
                return Ok(Position::After(last));
            }
            after = Some(last);
        }
        Ok(Position::End)
    }
}
