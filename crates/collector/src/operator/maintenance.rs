//! Work on the state between runs: under a run's lease, but without manifests, and without moving the watermark.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use duebridge_config::Status;
use duebridge_engine::source::{RunContext, Source};
use duebridge_engine::{Checkpoint, Debtor, Extent, Pass, Progress, Reset};
use jiff::Timestamp;

use crate::error::Interrupt;
use crate::reader::Reader;
use crate::state::{Cursors, Run};
use crate::step::{migrate, with_heartbeat};
use crate::workspace::{Purpose, Workspace};
use crate::{Flags, Host, RunError, RunRequest, custody, mapping, plan};

pub(super) struct MaintenanceRun<'a> {
    /// The command's name, with which its pages' folder in the archive ends.
    pub name: &'a str,
    /// Whether it has anything of its own to send, which a pause forbids.
    pub sends: bool,
    /// Whether it sends its own rows during a pause all the same. The outbox's rows are never sent then.
    pub despite_pause: bool,
    pub flags: Flags,
    pub deadline: Option<Timestamp>,
    /// Whether it tries the rows that have an error again, as a run does.
    pub retries: bool,
}

impl<'a> MaintenanceRun<'a> {
    pub(super) fn new(name: &'a str, deadline: Option<Timestamp>) -> Self {
        Self { name, sends: true, despite_pause: false, flags: Flags::default(), deadline, retries: false }
    }

    /// Does `work` once the outbox has been delivered.
    pub(super) fn run<T>(
        &self,
        host: &Host,
        work: impl FnOnce(&mut Workspace) -> Result<T, Interrupt>,
    ) -> Result<T, RunError> {
        let mut request = RunRequest::new(host.clock.now(), self.flags.clone());
        request.id = format!("{}-{}", request.id, self.name);
        let lease = request.lease();
        if !host.store.acquire(&lease, host.lease_ttl)? {
            return Err(RunError::Busy);
        }
        let result = with_heartbeat(host, &lease, || {
            if !migrate(host, &lease, self.deadline)? {
                return Err(Interrupt::OutOfTime);
            }
            let (mut workspace, pass) = self.begin(host, &request)?;
            workspace.pipeline.flush()?;
            // What the outbox held is not this command's doing, so its counts start afresh.
            workspace.pipeline.begin(pass, Checkpoint::default())?;
            let result = work(&mut workspace);
            // The list of erased debtors may have changed, even if the work then failed.
            let told = custody::check_in(host, &mut workspace);
            result.and_then(|value| told.map(|()| value).map_err(Into::into))
        });
        // One that cannot be released expires.
        host.store.release(&lease).ok();
        result.map_err(|interrupt| match interrupt {
            Interrupt::Error(error) => error,
            _ => {
                RunError::Failed(format!("`{}` was stopped before it had finished; give it again", self.name))
            }
        })
    }

    fn begin(&self, host: &Host, request: &RunRequest) -> Result<(Workspace, Pass), RunError> {
        let now = host.clock.now();
        let today = host.day(now);
        let (mapping, _) = mapping::current(host)?;
        let purpose = Purpose {
            lease: request.lease(),
            flags: self.flags.clone(),
            today,
            deadline: self.deadline,
            retries: self.retries,
            heeds_pause: false,
        };
        let mut workspace = Workspace::open(host, &*mapping::compile(&mapping)?, purpose)?;
        let status = workspace.pipeline.status();
        if mapping.status == Status::Paused
            && ((self.sends && !self.despite_pause) || !status.outbox.is_empty())
        {
            return Err(RunError::Failed(format!(
                "the data handler is paused, and `{}` would have to send rows. Nothing was changed. \
                 An employee can resume it in the control plane",
                self.name
            )));
        }
        mapping::save(&*host.store, &request.lease(), &mapping)?;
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
                    .to_owned(),
            ));
        }
        Ok((workspace, pass))
    }
}

/// Reads and publishes every object in turn, and only then fails for a source that could not be read.
pub(super) fn read_and_publish(
    host: &Host,
    workspace: &mut Workspace,
    sources: Vec<Arc<dyn Source>>,
    debtor: Option<Debtor>,
) -> Result<(), Interrupt> {
    let context = RunContext { debtor, ..workspace.context() };
    let mut reader =
        Reader { own_cursors: Some(Cursors::new()), ..Reader::new(host, sources, context.clone())? };
    for &row_type in &context.rows {
        for raw_type in plan::reads(context.pool.model(), &context.rows, row_type) {
            while reader.step(workspace, row_type, raw_type)? == Progress::More {
                go_on(host, workspace)?;
            }
        }
        while workspace.pipeline.publish(Extent::Review, &context.rows)? == Progress::More {
            go_on(host, workspace)?;
        }
        while workspace.publish(row_type)? == Progress::More {
            go_on(host, workspace)?;
        }
    }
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
