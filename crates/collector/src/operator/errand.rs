//! Work on the state between runs: under a run's lease and with its tasks, but without manifests, and without
//! moving the watermark.

use std::sync::atomic::Ordering;

use duebridge_config::Status;
use duebridge_engine::Commit;
use duebridge_model::RowTypeId;
use jiff::Timestamp;

use crate::error::Halt;
use crate::itinerary::Task;
use crate::session::Session;
use crate::state::{Position, Run};
use crate::step::with_heartbeat;
use crate::{Flags, Host, RunError, RunRequest, mapping};

pub(super) struct Errand<'a> {
    /// The command's name, with which its pages' folder in the archive ends.
    pub name: &'a str,
    /// Whether it has anything of its own to send, which a pause forbids.
    pub sends: bool,
    pub flags: Flags,
    pub deadline: Option<Timestamp>,
}

impl Errand<'_> {
    /// Does `work` once the outbox has been settled.
    pub(super) fn run<T>(
        &self,
        host: &Host,
        work: impl FnOnce(&mut Session<'_>) -> Result<T, Halt>,
    ) -> Result<T, RunError> {
        let mut request = RunRequest::new(host.clock.now(), self.flags.clone());
        request.id = format!("{}-{}", request.id, self.name);
        let lease = request.lease();
        if !host.store.acquire(&lease, host.lease_ttl)? {
            return Err(RunError::Busy);
        }
        let result = with_heartbeat(host, &lease, || {
            let mut session = self.begin(host, &request)?;
            session.publisher.flush()?;
            // What the outbox held is not this command's doing, so its counts start afresh.
            session.publisher.begin(Commit::default())?;
            work(&mut session)
        });
        // One that cannot be released expires.
        host.store.release(&lease).ok();
        result.map_err(|halt| match halt {
            Halt::Error(error) => error,
            _ => {
                RunError::Failed(format!("`{}` was stopped before it had finished; give it again", self.name))
            }
        })
    }

    fn begin<'a>(&self, host: &'a Host, request: &RunRequest) -> Result<Session<'a>, RunError> {
        let (now, (mapping, _)) = (host.clock.now(), mapping::current(host)?);
        let model = mapping::compile(&mapping)?;
        let mut session =
            Session::open(host, &model, request.lease(), &self.flags, host.day(now), self.deadline)?;
        if mapping.status == Status::Paused && (self.sends || !session.publisher.state().outbox.is_empty()) {
            return Err(RunError::Failed(format!(
                "the data handler is paused, and `{}` would have to send rows. Nothing was changed. \
                 An employee can resume it in the control plane",
                self.name
            )));
        }
        session.follow_move(None)?;
        if session.state.reset.is_some() {
            let error = "a run with `--moved resend` has not finished. Do a run first";
            return Err(RunError::Failed(error.to_owned()));
        }
        mapping::save(&*host.store, &session.lease, &mapping)?;
        let commit = session.file_last_run()?;
        session.state.arrival = session.state.arrival.max(now);
        let (id, first_day) = (request.id.clone(), session.today);
        session.run = Run { id, started_at: now, to: now, first_day, ended: true, ..Run::default() };
        session.publisher.begin(session.checkpoint(commit)?)?;
        Ok(session)
    }
}

/// Goes through the tasks of a delta run. `choose` prepares each, and says whether it is to be done.
pub(super) fn walk(
    session: &mut Session<'_>,
    mut choose: impl FnMut(&mut Session<'_>, RowTypeId, Task) -> Result<bool, Halt>,
) -> Result<(), Halt> {
    while let Some((row_type, task)) = session.task() {
        let index = session.run.task;
        if !choose(session, row_type, task)? {
            (session.run.task, session.run.position) = (index + 1, Position::Start);
        }
        while session.run.task == index {
            go_on(session)?;
            session.advance()?;
        }
    }
    Ok(session.publisher.flush()?)
}

/// To be called between units of work.
pub(super) fn go_on(session: &Session<'_>) -> Result<(), Halt> {
    if session.out_of_time() || session.host.stop.load(Ordering::Relaxed) {
        return Err(Halt::OutOfTime);
    }
    Ok(session.host.store.renew(&session.lease, session.host.lease_ttl)?)
}
