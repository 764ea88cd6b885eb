//! Keeps the control plane informed, and listens for a pause. Its outage never holds a run up.

use duebridge_config::Status;
use duebridge_control_api::Manifest;
use duebridge_control_api::{ControlClient, ControlError};
use duebridge_engine::store::{Lease, WriteBatch};
use jiff::{SignedDuration, Timestamp};

use crate::error::Interrupt;
use crate::history::UNSENT;
use crate::workspace::Workspace;
use crate::{Host, Next, RunError, mapping};

/// How long a control plane that did not answer is left alone.
pub(crate) const SILENCE: SignedDuration = SignedDuration::from_secs(60);
/// How often a running object's manifest is sent anew.
pub(crate) const RENEWAL: SignedDuration = SignedDuration::from_secs(5);
/// The same where a report is a step of its own, on another host.
const RENEWAL_BETWEEN_HOSTS: SignedDuration = SignedDuration::from_secs(120);
const BACKLOG_CHUNK: usize = 100;

pub(crate) enum Unreported {
    Down(String),
    /// Some of the backlog has been sent, and the rest needs another step.
    OutOfTime,
    Error(RunError),
}

impl<E: Into<RunError>> From<E> for Unreported {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

fn unreported(error: ControlError) -> Unreported {
    match error {
        ControlError::Down(why) => Unreported::Down(why),
        refused => RunError::Failed(refused.to_string()).into(),
    }
}

pub(crate) fn send(control: &ControlClient, manifest: &Manifest) -> Result<(), Unreported> {
    match control.report(manifest) {
        // Sending it again would end the same, and would hold up all later ones.
        Err(ControlError::Refused { status: 400 | 409 | 413 | 422, message, .. }) => {
            tracing::warn!(
                run = manifest.run_id,
                object = manifest.object,
                "a manifest was dropped: {message}"
            );
            Ok(())
        }
        result => result.map_err(unreported),
    }
}

/// Sends the manifests that earlier runs could not, oldest first.
pub(crate) fn send_backlog(
    host: &Host,
    lease: &Lease,
    deadline: Option<Timestamp>,
) -> Result<(), Unreported> {
    let Some(control) = &host.control else { return Ok(()) };
    loop {
        let (backlog, mut changes) =
            (host.store.scan(UNSENT, "", None, BACKLOG_CHUNK)?, WriteBatch::default());
        if backlog.is_empty() {
            return Ok(());
        }
        let sent = changes.then(UNSENT);
        for (key, bytes) in &backlog {
            let manifest: Manifest = serde_json::from_slice(bytes)?;
            // The handler has been given another id since, and this token cannot speak for the old one.
            if manifest.data_handler_id == host.config.id {
                send(control, &manifest)?;
            }
            sent.delete(key);
        }
        host.store.write(Some(lease), &changes)?;
        if backlog.len() == BACKLOG_CHUNK && deadline.is_some_and(|deadline| host.clock.now() >= deadline) {
            return Err(Unreported::OutOfTime);
        }
    }
}

/// Reports one run.
pub(crate) struct Reporter<'a> {
    host: &'a Host,
    workspace: &'a mut Workspace,
}

impl<'a> Reporter<'a> {
    pub(crate) fn new(host: &'a Host, workspace: &'a mut Workspace) -> Self {
        Self { host, workspace }
    }

    fn has_control_plane(&self) -> bool {
        self.host.config.control_plane_url.is_some()
    }

    pub(crate) fn announce(&mut self) -> Result<(), Interrupt> {
        self.report()?;
        self.workspace.run.announced = true;
        Ok(())
    }

    pub(crate) fn report_if_due(&mut self) -> Result<(), Interrupt> {
        let every = if self.host.only.is_some() { RENEWAL_BETWEEN_HOSTS } else { RENEWAL };
        if self.has_control_plane()
            && self.workspace.run.announced
            && self.host.clock.now().duration_since(self.workspace.run.reported_at).abs() >= every
        {
            self.report()?;
            self.workspace.save()?;
        }
        Ok(())
    }

    /// Sends what is unsent and, unless the handler has been paused, the current object's counts.
    fn report(&mut self) -> Result<(), Interrupt> {
        if !self.has_control_plane() {
            return Ok(());
        }
        self.host.require(Next::Report)?;
        let now = self.host.clock.now();
        self.workspace.run.reported_at = now;
        // A silence longer than `SILENCE` means that the clock has stepped back.
        let silent = self.workspace.run.silent_until.duration_since(now);
        let Some(control) = self.host.control.as_ref().filter(|_| !silent.is_positive() || silent > SILENCE)
        else {
            return Ok(());
        };
        match self.exchange(control) {
            Ok(Status::Paused) => Err(Interrupt::Paused),
            Ok(_) => Ok(()),
            Err(Unreported::Error(error)) => Err(error.into()),
            Err(Unreported::OutOfTime) => Err(Interrupt::OutOfTime),
            Err(Unreported::Down(why)) => {
                tracing::warn!("{why}; the run goes on, and its manifests are kept for later");
                self.workspace.run.silent_until =
                    self.host.clock.now().saturating_add(SILENCE).unwrap_or(Timestamp::UNIX_EPOCH);
                Ok(())
            }
        }
    }

    /// Gives the handler's status as the control plane has it.
    fn exchange(&mut self, control: &ControlClient) -> Result<Status, Unreported> {
        self.send_finished(control)?;
        let (store, current) =
            (&*self.host.store, control.mapping(&self.host.config.id).map_err(unreported)?);
        let status = current.status;
        if status == Status::Paused {
            mapping::note_pause(store, &self.workspace.settings.lease)?;
        } else if let Some(manifest) = self.workspace.progress() {
            // Stored first, since whoever ends the run after a crash must know to take the `running` back.
            if !std::mem::replace(&mut self.workspace.run.announced, true) {
                self.workspace.save()?;
            }
            send(control, &manifest)?;
        }
        Ok(status)
    }

    fn send_finished(&mut self, control: &ControlClient) -> Result<(), Unreported> {
        send_backlog(self.host, &self.workspace.settings.lease, self.workspace.settings.deadline)?;
        while let Some(manifest) = self.workspace.run.manifests.get(self.workspace.run.sent) {
            send(control, manifest)?;
            self.workspace.run.sent += 1;
        }
        Ok(())
    }

    /// Sends an ended run's last manifests. What cannot be sent now is sent by a later run.
    pub(crate) fn report_end(&mut self) {
        let Some(control) = self
            .host
            .control
            .as_ref()
            .filter(|_| self.workspace.run.sent < self.workspace.run.manifests.len())
        else {
            return;
        };
        let sent = self.workspace.run.sent;
        match self.send_finished(control) {
            Ok(()) => {}
            Err(Unreported::OutOfTime) => {
                tracing::warn!(
                    "earlier runs' manifests have taken all the time; the next run will send this run's"
                )
            }
            Err(Unreported::Down(why)) => {
                tracing::warn!("{why}; the next run will send this run's manifests")
            }
            Err(Unreported::Error(error)) => {
                tracing::warn!("{error}; the next run will send this run's manifests");
                // It may be the store that is broken, and the failure must be heard of all the same.
                self.workspace.run.manifests.last().into_iter().for_each(|last| drop(send(control, last)));
            }
        }
        if self.workspace.run.sent > sent {
            // Sending a manifest twice does no harm.
            self.workspace.save().ok();
        }
    }
}
