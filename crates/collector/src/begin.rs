//! The start of a run: files the last one, and decides what this one must read.

use duebridge_config::Status;
use duebridge_engine::Commit;
use jiff::civil::Date;
use jiff::{SignedDuration, Timestamp, ToSpan};

use crate::report::{self, SILENCE};
use crate::session::Session;
use crate::state::{FullRead, Mode, Run};
use crate::{Host, RunError, RunRequest, history, mapping, read};

/// How far the clock may step back without casting doubt on the watermark.
const CLOCK_SLACK: SignedDuration = SignedDuration::from_hours(1);
const KILLED: &str = "the run was killed or lost its state before it could finish. Nothing is lost: a later run goes on from it";

/// `None` if the handler is paused. The caller holds the lease.
pub(crate) fn begin<'a>(
    host: &'a Host,
    request: &RunRequest,
    deadline: Option<Timestamp>,
) -> Result<Option<Session<'a>>, RunError> {
    let (started_at, lease) = (host.clock.now(), request.lease());
    let (mapping, down) = mapping::current(host)?;
    if mapping.status == Status::Paused {
        mapping::save(&*host.store, &lease, &mapping)?;
        report::send_backlog(host, &lease).ok();
        return Ok(None);
    }
    let model = mapping::compile(&mapping)?;
    let mut session = Session::open(host, &model, lease, &request.flags, host.day(started_at), deadline)?;
    session.follow_move(request.flags.moved)?;
    if host.only.is_none() {
        // Before the first write, since it may be what makes room for that.
        read::expire(host, started_at)?;
    }
    mapping::save(&*host.store, &session.lease, &mapping)?;

    let commit = session.file_last_run()?;
    session.run = session.new_run(request, started_at)?;
    session.run.silent_until =
        if down { started_at.saturating_add(SILENCE).unwrap_or(started_at) } else { Timestamp::UNIX_EPOCH };
    session.publisher.begin(session.checkpoint(commit)?)?;
    Ok(Some(session))
}

impl Session<'_> {
    /// Moves the run before this one into the history, as failed if it never ended.
    pub(crate) fn file_last_run(&mut self) -> Result<Commit, RunError> {
        let mut commit = Commit::default();
        if !self.run.id.is_empty() {
            self.end_with(KILLED);
            commit.before = history::file(
                &*self.host.store,
                &self.run,
                self.publisher.state().pass,
                self.host.control.is_some(),
            )?;
        }
        Ok(commit)
    }

    fn new_run(&mut self, request: &RunRequest, started_at: Timestamp) -> Result<Run, RunError> {
        let (host, flags) = (self.host, &request.flags);
        let scope = mapping::scope(&host.config, &self.model, &self.rows);
        if let Some(future) = self.state.watermark.take_if(|at| at.duration_since(started_at) > CLOCK_SLACK) {
            // If the clock was ahead, the deltas of that time looked at days that had not come, and found nothing.
            tracing::warn!(
                "the watermark {future} is in the future, so a clock is or was wrong; reading everything again"
            );
            self.state.scope.clear();
        }
        if self.state.scope != scope {
            self.state.scope.clear();
            let resumed = self.state.full_read.take().filter(|full| full.scope == scope);
            self.state.full_read = resumed.or_else(|| {
                Some(FullRead { since: started_at, scope: scope.clone(), ..FullRead::default() })
            });
        }
        let to = self.state.full_read.as_ref().map_or(started_at, |full| full.since);
        // The clock may have stepped back a little.
        let watermark = self.state.watermark.map(|watermark| watermark.min(to));
        let overlap = i64::from(host.config.sap.overlap_days).days();
        let first_day = host.day(watermark.unwrap_or(to)).saturating_sub(overlap);
        // Always later than the last run's, whose last load may have landed in part without using up its number.
        self.state.arrival =
            started_at.max(self.state.arrival.saturating_add(1.microsecond()).unwrap_or(started_at));
        Ok(Run {
            id: request.id.clone(),
            handler: host.config.id.clone(),
            started_at,
            flags: flags.clone(),
            mode: self.mode(request)?,
            scope,
            objects: self.rows.iter().map(|&row_type| self.model.rows[row_type].name.clone()).collect(),
            from: watermark
                .map(|watermark| flags.since.map_or(watermark, |since| watermark.min(host.start_of(since)))),
            to,
            first_day: flags.since.map_or(first_day, |since| since.min(first_day)),
            ..Run::default()
        })
    }

    fn mode(&self, request: &RunRequest) -> Result<Mode, RunError> {
        let config = &self.host.config;
        let due = |last: Option<Date>, every: u32| {
            let days = last.map(|last| last.duration_until(self.today).as_hours() / 24);
            config.reconcile_every_days > 0
                && every > 0
                && days.is_none_or(|days| days < 0 || days >= every.into())
        };
        // Rows that are back in SAP must be seen before their deletes are let through.
        let mut doubtful = request.flags.allow_mass_removal;
        for &row_type in self.rows.iter().filter(|_| config.reconcile_every_days > 0) {
            doubtful |=
                self.model.rows[row_type].has_balance() && self.publisher.ledgers().has_removals(row_type)?;
        }
        Ok(if self.state.full_read.is_some() {
            Mode::Full
        } else if request.flags.reconcile || due(self.state.deep_reconciled, config.deep_reconcile_every_days)
        {
            Mode::Deep
        } else if doubtful || due(self.state.reconciled, config.reconcile_every_days) {
            Mode::Reconcile
        } else {
            Mode::Delta
        })
    }
}
