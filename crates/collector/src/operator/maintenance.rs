//! Work on the state between runs: under a run's lease, but without manifests, and without moving the watermark.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use duebridge_config::Status;
use duebridge_engine::source::{RunContext, Source};
use duebridge_engine::store::Lease;
use duebridge_engine::{Checkpoint, Extent, Pass, Progress, Reset, Retries};
use duebridge_model::{RawTypeId, RowTypeId};
use jiff::Timestamp;
use jiff::civil::Date;

use super::budget::Budget;
use crate::bookkeeping::OfMaintenance;
use crate::error::Interrupt;
use crate::reader::Reader;
use crate::state::{Run, State};
use crate::step::{migrate, with_heartbeat};
use crate::workspace::{Purpose, Workspace};
use crate::{Flags, Host, RunError, RunRequest, custody, mapping, plan};

/// How long a command keeps the lease from the end of one step for the next.
const BETWEEN_STEPS: Duration = Duration::from_secs(5 * 60);

pub(super) struct MaintenanceRun<'a> {
    /// The command's name, with which its pages' folder in the archive ends.
    pub name: &'a str,
    /// Whether it has anything of its own to send, which a pause forbids.
    pub sends: bool,
    /// An erasure sends nothing but its own deletes, and those even in a pause. It withdraws what waits in the outbox.
    pub is_erasure: bool,
    pub flags: Flags,
    pub deadline: Option<Timestamp>,
    pub retries: Retries,
}

impl<'a> MaintenanceRun<'a> {
    pub(super) fn new(name: &'a str, deadline: Option<Timestamp>) -> Self {
        Self {
            name,
            sends: true,
            is_erasure: false,
            flags: Flags::default(),
            deadline,
            retries: Retries::None,
        }
    }

    /// Does `work` once the outbox is empty. If an earlier step has begun the run, it goes on with that.
    pub(super) fn run<T>(
        &self,
        host: &Host,
        budget: &mut Budget,
        work: impl FnOnce(&mut Workspace) -> Result<T, Interrupt>,
    ) -> Result<T, RunError> {
        let mut request = RunRequest::new(host.clock.now(), self.flags.clone());
        request.id = budget.run_id.clone().unwrap_or_else(|| format!("{}-{}", request.id, self.name));
        let lease = request.lease().for_new_attempt();
        if budget.run_id.is_some() {
            if !host.store.take_over(&lease, host.lease_ttl)? {
                return Err(self.overtaken());
            }
        } else if !host.store.acquire(&lease, host.lease_ttl)? {
            return Err(RunError::Busy);
        }
        let result = with_heartbeat(host, &lease, || {
            if !migrate(host, &lease, budget.deadline)? {
                return Err(Interrupt::OutOfTime);
            }
            let mut workspace = match budget.run_id {
                Some(_) => self.reopen(host, &request, &lease)?,
                None => self.begin(host, &request, &lease)?,
            };
            budget.run_id = Some(request.id.clone());
            let result = work(&mut workspace);
            // The list of erased debtors may have changed, even if the work then failed.
            let told = custody::check_in(host, &mut workspace);
            result.and_then(|value| told.map(|()| value).map_err(Into::into))
        });
        let result = result.map_err(|interrupt: Interrupt| budget.explain(host, self.name, interrupt));
        // A lease that cannot be released expires, and one that is lost shows in the next step.
        if budget.is_used_up && budget.is_renewable && budget.run_id.is_some() {
            host.store.renew(&lease, BETWEEN_STEPS).ok();
        } else {
            host.store.release(&lease).ok();
        }
        result
    }

    fn overtaken(&self) -> RunError {
        RunError::Failed(format!(
            "a run has taken the state between two steps of `{}`. Nothing is lost; give the command again",
            self.name
        ))
    }

    fn purpose(&self, lease: &Lease, today: Date) -> Purpose {
        Purpose {
            lease: lease.clone(),
            flags: self.flags.clone(),
            today,
            deadline: self.deadline,
            retries: self.retries,
            heeds_pause: false,
        }
    }

    fn reopen(&self, host: &Host, request: &RunRequest, lease: &Lease) -> Result<Workspace, RunError> {
        let run = State::load(&*host.store)?.run.filter(|run| run.id == request.id);
        let (run, mapping) = run.zip(mapping::stored(&*host.store)?).ok_or_else(|| self.overtaken())?;
        Workspace::open(host, &*mapping::compile(&mapping)?, self.purpose(lease, run.first_day))
    }

    fn begin(&self, host: &Host, request: &RunRequest, lease: &Lease) -> Result<Workspace, Interrupt> {
        let now = host.clock.now();
        let today = host.day(now);
        let (mapping, _) = mapping::current(host)?;
        let purpose = self.purpose(lease, today);
        let mut workspace = Workspace::open(host, &*mapping::compile(&mapping)?, purpose)?;
        let would_send = self.sends || !workspace.pipeline.status().outbox.is_empty();
        if mapping.status == Status::Paused && would_send && !self.is_erasure {
            return Err(RunError::Failed(format!(
                "the data handler is paused, and `{}` would have to send rows. Nothing was changed. \
                 An employee can resume it in the control plane",
                self.name
            ))
            .into());
        }
        mapping::save(&*host.store, lease, &mapping)?;
        let run = Run {
            id: request.id.clone(),
            started_at: now,
            to: now,
            first_day: today,
            ended: true,
            ..Run::default()
        };
        // It keeps what an unfinished full read has summed so far.
        let pass = Pass { continues_read: true, ..workspace.pass(&run, &mapping) };
        workspace.begin(host, run, pass.clone())?;
        custody::check_in(host, &mut workspace)?;
        if workspace.pipeline.status().reset.is_some_and(|reset| self.sends || reset == Reset::Wipe) {
            return Err(RunError::Failed(
                "everything must first be sent again, after `--moved resend` or because another state has been at \
                 work. Do a run first"
                    .to_owned(), ).into());
        }
        if self.is_erasure {
            workspace.pipeline.withdraw()?
        } else {
            workspace.pipeline.flush()?
        }
        // What the outbox held is not this command's doing, so its counts start afresh.
        workspace.pipeline.begin(pass, Checkpoint::default())?;
        Ok(workspace)
    }
}

#[derive(Clone, Copy)]
enum Task {
    Read(RowTypeId, RawTypeId),
    Review,
    Publish(RowTypeId),
}

/// Reads and publishes every object in turn, and only then fails for a source that could not be read. The run stores
/// which task it is at, so a later step goes on from there.
pub(super) fn read_and_publish(
    host: &Host,
    workspace: &mut Workspace,
    sources: Vec<Arc<dyn Source>>,
    context: RunContext,
) -> Result<(), Interrupt> {
    let mut reader = Reader::new(host, sources, context.clone(), &OfMaintenance)?;
    let mut tasks = Vec::new();
    for &row_type in &context.rows {
        let reads = plan::reads(context.pool.model(), &context.rows, row_type);
        tasks.extend(reads.map(|raw_type| Task::Read(row_type, raw_type)));
        tasks.extend([Task::Review, Task::Publish(row_type)]);
    }
    while let Some(&task) = tasks.get(workspace.run.task_of_object) {
        let progress = match task {
            Task::Read(row_type, raw_type) => reader.step(workspace, row_type, raw_type)?,
            Task::Review => workspace.pipeline.publish(Extent::Review, &context.rows)?,
            Task::Publish(row_type) => reader.publish(workspace, row_type)?,
        };
        if progress == Progress::More {
            go_on(host, workspace)?;
        } else {
            workspace.run.task_of_object += 1;
            workspace.save()?;
        }
    }
    workspace.run.cursors.clear();
    workspace.pipeline.flush()?;
    context.rows.iter().for_each(|&row_type| drop(workspace.note_refusal(row_type)));
    workspace.save()?;
    workspace.run.failure(|_| true).map_or(Ok(()), |error| Err(RunError::Failed(error).into()))
}

/// To be called between chunks of work.
pub(super) fn go_on(host: &Host, workspace: &Workspace) -> Result<(), Interrupt> {
    if workspace.settings.is_out_of_time() || host.stop.load(Ordering::Relaxed) {
        return Err(Interrupt::OutOfTime);
    }
    Ok(host.store.renew(&workspace.settings.lease, host.lease_ttl)?)
}
