//! The ways into a run: one step of it, all of it, and its failure.

use std::sync::atomic::Ordering;
use std::sync::mpsc::{RecvTimeoutError, channel};

use duebridge_control_api::{Manifest, RunStatus};
use duebridge_engine::Commit;
use duebridge_engine::store::{Lease, StoreError};
use jiff::Timestamp;

use crate::begin::begin;
use crate::error::Halt;
use crate::session::Session;
use crate::state::{Run, State};
use crate::{Host, Next, RunError, RunRequest, history, manifest, mapping, report};

const PAUSED: &str =
    "the data handler was paused during the run. The first run after it is resumed goes on from here";
const STOPPED: &str =
    "the run was told to stop before it had finished. Nothing is lost: the next run goes on from here";

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Ending {
    /// Rejected rows included.
    Delivered,
    /// Before the run, or during it.
    Paused,
    Failed(RunError),
}

#[derive(Debug, Clone)]
pub struct RunReport {
    pub ending: Ending,
    pub manifests: Vec<Manifest>,
}

/// One whole run, on a host that can do every kind of step.
pub fn run(host: &Host, request: &RunRequest) -> RunReport {
    let steps = || {
        while step(host, request, None)? != Next::Done {}
        Ok(State::load(&*host.store)?.run.filter(|run| run.id == request.id))
    };
    with_heartbeat(host, &request.lease(), || match steps() {
        Ok(None) => RunReport { ending: Ending::Paused, manifests: Vec::new() },
        Ok(Some(run)) => RunReport {
            ending: if run.paused { Ending::Paused } else { Ending::Delivered },
            manifests: run.manifests,
        },
        Err(RunError::Busy) => RunReport { ending: Ending::Failed(RunError::Busy), manifests: Vec::new() },
        Err(error) => {
            let manifests = fail(host, request, &error.to_string());
            // The last write may have landed although it reported an error.
            let delivered = manifests.iter().all(|manifest| manifest.status == RunStatus::Delivered);
            RunReport { ending: if delivered { Ending::Delivered } else { Ending::Failed(error) }, manifests }
        }
    })
}

/// Keeps the lease through a wait of any length, if the host may use threads.
pub(crate) fn with_heartbeat<T>(host: &Host, lease: &Lease, work: impl FnOnce() -> T) -> T {
    std::thread::scope(|scope| {
        let (_working, done) = channel::<()>();
        if host.overlap {
            scope.spawn(move || {
                while done.recv_timeout(host.lease_ttl / 4) == Err(RecvTimeoutError::Timeout) {
                    // A lease that is lost shows in the next write.
                    host.store.renew(lease, host.lease_ttl).ok();
                }
            });
        }
        work()
    })
}

/// Works on the run until `deadline` has passed or another kind of step is needed, and says which is next. The
/// first is [`Next::Report`]. A step that was cut off is simply made again. After an error other than
/// [`RunError::Busy`], either do that or call [`fail`].
pub fn step(host: &Host, request: &RunRequest, deadline: Option<Timestamp>) -> Result<Next, RunError> {
    let mut session = match resume(host, request, deadline)? {
        Some(session) => session,
        None if !host.can(Next::Report) => return Ok(Next::Report),
        None => match start(host, request, deadline)? {
            Some(session) => session,
            None => return Ok(Next::Done),
        },
    };
    match work(&mut session) {
        Ok(()) => {}
        Err(Halt::Needs(next)) => return Ok(next),
        Err(Halt::OutOfTime) => return Ok(host.only.unwrap_or(Next::Transform)),
        Err(Halt::Error(error)) => return Err(error),
        Err(Halt::Paused) => {
            // What is on its way is seen through, so that the counts are final.
            session.publisher.flush().ok();
            if session.run.announced {
                session.end_with(PAUSED);
            }
            (session.run.ended, session.run.paused) = (true, true);
            session.publisher.commit(session.checkpoint(Commit::default())?)?;
        }
    }
    if !host.can(Next::Report) {
        return Ok(Next::Report);
    }
    session.report_end();
    drop(session);
    host.store.release(&request.lease())?;
    Ok(Next::Done)
}

fn work(session: &mut Session<'_>) -> Result<(), Halt> {
    let host = session.host;
    if session.run.ended {
        return Ok(());
    }
    if session.run.scope != mapping::scope(&host.config, &session.model, &session.rows) {
        return Err(RunError::Failed(
            "the desired state changed during the run; the next run follows the new one".to_owned(),
        )
        .into());
    }
    if let Some(failure) = &session.publisher.state().failure {
        return Err(RunError::Failed(failure.clone()).into());
    }
    loop {
        host.store.renew(&session.lease, host.lease_ttl)?;
        session.advance()?;
        let Some(manifest) = session.running() else { return Ok(()) };
        host.progress.iter().for_each(|progress| progress(&manifest));
        session.report_if_due()?;
        if host.stop.load(Ordering::Relaxed) {
            session.publisher.flush()?;
            return Err(RunError::Failed(STOPPED.to_owned()).into());
        }
        if session.out_of_time() {
            return Err(Halt::OutOfTime);
        }
    }
}

/// The session of this run, if it has begun.
fn resume<'a>(
    host: &'a Host,
    request: &RunRequest,
    deadline: Option<Timestamp>,
) -> Result<Option<Session<'a>>, RunError> {
    // The publisher's settings depend on the run, so the state is read before the session reads it for itself.
    let Some(run) = State::load(&*host.store)?.run.filter(|run| run.id == request.id) else {
        return Ok(None);
    };
    let model =
        mapping::compile(&mapping::stored(&*host.store)?.ok_or_else(duebridge_engine::Error::damaged)?)?;
    let session =
        Session::open(host, &model, request.lease(), &run.flags, host.day(run.started_at), deadline)?;
    // A later run may have taken over between the two reads.
    Ok(Some(session).filter(|session| session.run.id == request.id))
}

fn start<'a>(
    host: &'a Host,
    request: &RunRequest,
    deadline: Option<Timestamp>,
) -> Result<Option<Session<'a>>, RunError> {
    let plain = request.id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    if !plain || !(1..=100).contains(&request.id.len()) {
        return Err(RunError::Config("a run's id is 1 to 100 letters, digits, `-` and `_`".to_owned()));
    }
    let lease = request.lease();
    if !history::manifests(&*host.store, &request.id)?.is_empty() {
        // A later run has taken over and filed this one, which must not begin again.
        return Err(StoreError::LeaseLost(lease.name).into());
    }
    if !host.store.acquire(&lease, host.lease_ttl)? {
        return Err(RunError::Busy);
    }
    let session = begin(host, request, deadline)?;
    if session.is_none() {
        host.store.release(&lease)?;
    }
    Ok(session)
}

/// Ends a run with its current object failed, tells the control plane, and gives the run's manifests. It does
/// as much of that as the store and the control plane allow.
pub fn fail(host: &Host, request: &RunRequest, error: &str) -> Vec<Manifest> {
    let error = match host.sap.as_ref().map(|sap| sap.redact(error.as_bytes())) {
        Some(redacted) => String::from_utf8_lossy(&redacted).into_owned(),
        None => error.to_owned(),
    };
    let manifests = match resume(host, request, None) {
        Ok(Some(mut session)) => {
            session.end_with(&error);
            session.save(Commit::default()).ok();
            session.report_end();
            session.run.manifests
        }
        _ => fail_unrecorded(host, request, &error),
    };
    host.store.release(&request.lease()).ok();
    manifests
}

/// For a run that never began, or whose state cannot be opened.
fn fail_unrecorded(host: &Host, request: &RunRequest, error: &str) -> Vec<Manifest> {
    let (now, state) = (host.clock.now(), State::load(&*host.store).unwrap_or_default());
    if state.run.as_ref().is_some_and(|run| run.id != request.id) {
        // A later run has taken over, and reports how this one ended.
        let filed = history::manifests(&*host.store, &request.id).unwrap_or_default();
        if !filed.is_empty() {
            return filed;
        }
    }
    let mut run = state.run.filter(|run| run.id == request.id).unwrap_or_else(|| {
        let mut objects = host.config.objects.clone();
        objects.sort_by_key(|object| {
            duebridge_config::DEFAULT_OBJECTS.iter().position(|known| known == object).unwrap_or(usize::MAX)
        });
        let (id, handler) = (request.id.clone(), host.config.id.clone());
        Run { id, handler, started_at: now, from: state.watermark, to: now, objects, ..Run::default() }
    });
    let failed = manifest::running(&run, |_| None).map(|running| manifest::failed(running, error, now));
    if let (Some(control), Some(failed)) = (&host.control, &failed) {
        report::send(control, failed).ok();
    }
    run.manifests.extend(failed);
    run.manifests
}
