//! The ways into a run: one step of it, all of it, and its failure.

use std::sync::atomic::Ordering;
use std::sync::mpsc::{RecvTimeoutError, channel};

use duebridge_control_api::Manifest;
use duebridge_engine::Retries;
use duebridge_engine::store::{Lease, StoreError};
use jiff::{SignedDuration, Timestamp};

use crate::begin::begin;
use crate::error::Interrupt;
use crate::report::Reporter;
use crate::runner::Runner;
use crate::state::{Run, State};
use crate::workspace::{Purpose, Workspace};
use crate::{Flags, Host, Next, RunError, RunRequest, custody, history, manifest, mapping, report};

const PAUSED: &str =
    "the data handler was paused during the run. The first run after it is resumed goes on from here";
const STOPPED: &str =
    "the run was told to stop before it had finished. Nothing is lost: the next run goes on from here";
/// How long a failure waits for the state to be converted, so that it can be stored as well as reported.
const MIGRATION_AT_FAILURE: SignedDuration = SignedDuration::from_secs(30);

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

/// One whole run, on a host that can do every stage.
pub fn run(host: &Host, request: &RunRequest) -> RunReport {
    let lease = request.lease();
    let steps = || {
        while step_under(host, request, &lease, None)? != Next::Done {}
        stored_run(host, request)
    };
    with_heartbeat(host, &lease, || match steps() {
        Ok(None) => RunReport { ending: Ending::Paused, manifests: Vec::new() },
        Ok(Some(run)) => RunReport {
            ending: if run.paused { Ending::Paused } else { Ending::Delivered },
            manifests: run.manifests,
        },
        Err(RunError::Busy) => RunReport { ending: Ending::Failed(RunError::Busy), manifests: Vec::new() },
        Err(error) => {
            let manifests = fail_under(host, request, &lease, &error.to_string());
            // The last write may have landed although it reported an error.
            let delivered = history::has_delivered(&*host.store, &manifests).unwrap_or(false);
            RunReport { ending: if delivered { Ending::Delivered } else { Ending::Failed(error) }, manifests }
        }
    })
}

/// Keeps the lease through a wait of any length, if the host has a heartbeat.
pub(crate) fn with_heartbeat<T>(host: &Host, lease: &Lease, work: impl FnOnce() -> T) -> T {
    std::thread::scope(|scope| {
        let (_working, done) = channel::<()>();
        if host.heartbeat {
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

/// Works on the run until `deadline` has passed or another stage is needed, and says which is next. The
/// first is [`Next::Report`]. A step that was cut off is simply made again. After an error other than
/// [`RunError::Busy`], either do that or call [`fail`].
///
/// A step that was given up for dead may still be at work. So each takes the run's lease over under a name of its own
/// before it reads the state, and from then on the store refuses the writes of all earlier ones.
pub fn step(host: &Host, request: &RunRequest, deadline: Option<Timestamp>) -> Result<Next, RunError> {
    let lease = request.lease().for_new_attempt();
    let held = host.store.take_over(&lease, host.lease_ttl)?;
    match step_under(host, request, &lease, deadline) {
        // An attempt that was slow to start may have taken the lease from this one, and nobody waits for its answer.
        Err(RunError::Failed(error))
            if held && matches!(host.store.renew(&lease, host.lease_ttl), Err(StoreError::LeaseLost(_))) =>
        {
            Err(RunError::Unavailable(error))
        }
        outcome => outcome,
    }
}

/// Converts an older version's state until the deadline has passed, and says whether that is done.
pub(crate) fn migrate(host: &Host, lease: &Lease, deadline: Option<Timestamp>) -> Result<bool, StoreError> {
    while !host.store.migrate(lease)? {
        host.store.renew(lease, host.lease_ttl)?;
        if deadline.is_some_and(|deadline| host.clock.now() >= deadline) {
            tracing::info!("the state is still being converted from an older version's format");
            return Ok(false);
        }
    }
    Ok(true)
}

fn step_under(
    host: &Host,
    request: &RunRequest,
    lease: &Lease,
    deadline: Option<Timestamp>,
) -> Result<Next, RunError> {
    let begun = stored_run(host, request)?;
    if begun.is_none() {
        if !host.can(Next::Report) {
            return Ok(Next::Report);
        }
        acquire(host, request, lease)?;
    }
    if !migrate(host, lease, deadline)? {
        return Ok(host.only.unwrap_or(Next::Report));
    }
    let mut workspace = match begun {
        Some(run) => reopen(host, run, lease, deadline)?,
        None => {
            let Some(workspace) = begin(host, request, lease, deadline)? else {
                host.store.release(lease)?;
                return Ok(Next::Done);
            };
            workspace
        }
    };
    match work(host, &mut workspace) {
        Ok(()) => {
            if let Some(error) = workspace.run.failure(|_| !workspace.run.paused) {
                return Err(RunError::Failed(error));
            }
        }
        Err(Interrupt::Needs(next)) => return Ok(next),
        Err(Interrupt::OutOfTime) => return Ok(host.only.unwrap_or(Next::Transform)),
        Err(Interrupt::Error(error)) => return Err(error),
        Err(Interrupt::MidDelivery) if host.stop.load(Ordering::Relaxed) => {
            return Err(RunError::Failed(STOPPED.to_owned()));
        }
        Err(Interrupt::MidDelivery) => {
            // Its state may be ahead of the store's.
            drop(workspace);
            let run = stored_run(host, request)?.ok_or_else(|| overtaken(lease))?;
            workspace = reopen(host, run, lease, deadline)?;
            mapping::note_pause(&*host.store, lease)?;
            end_as_paused(&mut workspace)?;
        }
        Err(Interrupt::Paused) => {
            // What is on its way is seen through, so that the counts are final.
            workspace.pipeline.flush().ok();
            end_as_paused(&mut workspace)?;
        }
    }
    if !host.can(Next::Report) {
        return Ok(Next::Report);
    }
    Reporter::new(host, &mut workspace).report_end();
    drop(workspace);
    host.store.release(lease)?;
    Ok(Next::Done)
}

fn end_as_paused(workspace: &mut Workspace) -> Result<(), RunError> {
    if workspace.run.announced {
        workspace.end_with(PAUSED);
    }
    (workspace.run.ended, workspace.run.paused) = (true, true);
    Ok(workspace.save()?)
}

fn work(host: &Host, workspace: &mut Workspace) -> Result<(), Interrupt> {
    if workspace.run.ended {
        return Ok(());
    }
    if workspace.run.scope != mapping::scope(&host.config, workspace.model(), &workspace.rows)
        || workspace.run.objects != workspace.objects()
    {
        return Err(RunError::Failed(
            "the desired state changed during the run; the next run follows the new one".to_owned(),
        )
        .into());
    }
    if let Some(failure) = &workspace.pipeline.status().failure {
        return Err(RunError::Failed(failure.clone()).into());
    }
    if workspace.run.manifests.is_empty() && workspace.run.task_of_object == 0 {
        host.require(Next::Report)?;
        custody::check_in(host, workspace)?;
    }
    let mut runner = Runner::new(host, workspace)?;
    loop {
        host.store.renew(&workspace.settings.lease, host.lease_ttl)?;
        runner.advance(workspace)?;
        let Some(manifest) = workspace.progress() else { return Ok(()) };
        host.progress.iter().for_each(|progress| progress(&manifest));
        Reporter::new(host, workspace).report_if_due()?;
        if host.stop.load(Ordering::Relaxed) {
            workspace.pipeline.flush()?;
            return Err(RunError::Failed(STOPPED.to_owned()).into());
        }
        if workspace.settings.is_out_of_time() {
            return Err(Interrupt::OutOfTime);
        }
    }
}

/// This run as the state has it, if it has begun and no later one has.
fn stored_run(host: &Host, request: &RunRequest) -> Result<Option<Run>, RunError> {
    Ok(State::load(&*host.store)?.run.filter(|run| run.id == request.id))
}

fn overtaken(lease: &Lease) -> RunError {
    StoreError::LeaseLost(lease.name.clone()).into()
}

/// The workspace of a run that has begun. The pipeline's settings depend on the run, so that has been read first.
fn reopen(host: &Host, run: Run, lease: &Lease, deadline: Option<Timestamp>) -> Result<Workspace, RunError> {
    let model =
        mapping::compile(&mapping::stored(&*host.store)?.ok_or_else(duebridge_engine::Error::damaged)?)?;
    // A move is followed once, when the run begins.
    let flags = Flags { moved: None, ..run.flags };
    let purpose = Purpose {
        lease: lease.clone(),
        flags,
        today: host.day(run.started_at),
        deadline,
        retries: Retries::All,
        heeds_pause: true,
    };
    let workspace = Workspace::open(host, &model, purpose)?;
    // A later run may have taken over between the two reads.
    if workspace.run.id == run.id { Ok(workspace) } else { Err(overtaken(lease)) }
}

/// Takes the lease for a run that has not begun.
fn acquire(host: &Host, request: &RunRequest, lease: &Lease) -> Result<(), RunError> {
    let plain = request.id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    if !plain || !(1..=100).contains(&request.id.len()) {
        return Err(RunError::Config("a run's id is 1 to 100 letters, digits, `-` and `_`".to_owned()));
    }
    if !history::manifests(&*host.store, &request.id)?.is_empty() {
        // A later run has taken over and filed this one, which must not begin again.
        return Err(overtaken(lease));
    }
    if host.store.acquire(lease, host.lease_ttl)? { Ok(()) } else { Err(RunError::Busy) }
}

/// Ends a run with its current object failed, tells the control plane, and gives the run's manifests. It does
/// as much of that as the store and the control plane allow.
pub fn fail(host: &Host, request: &RunRequest, error: &str) -> Vec<Manifest> {
    let lease = request.lease().for_new_attempt();
    if host.store.take_over(&lease, host.lease_ttl).unwrap_or(false) {
        migrate(host, &lease, host.clock.now().checked_add(MIGRATION_AT_FAILURE).ok()).ok();
    }
    fail_under(host, request, &lease, error)
}

fn fail_under(host: &Host, request: &RunRequest, lease: &Lease, error: &str) -> Vec<Manifest> {
    let error = match host.sap.as_ref().map(|sap| sap.redact(error.as_bytes())) {
        Some(redacted) => String::from_utf8_lossy(&redacted).into_owned(),
        None => error.to_owned(),
    };
    let run = stored_run(host, request).unwrap_or_default();
    let manifests = match run.map(|run| reopen(host, run, lease, None)) {
        Some(Ok(mut workspace)) => {
            workspace.end_with(&error);
            workspace.save().ok();
            Reporter::new(host, &mut workspace).report_end();
            workspace.run.manifests
        }
        _ => fail_unrecorded(host, request, &error),
    };
    host.store.release(lease).ok();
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
    if let (Some(control), Some(failed)) = (&host.control, &failed)
        && custody::admit_control_plane(host, request.flags.moved).is_ok()
    {
        report::send(control, failed).ok();
    }
    run.manifests.extend(failed);
    run.manifests
}
