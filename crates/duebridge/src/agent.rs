//! Keeps one data handler running on this machine, as the control plane describes it.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use duebridge_clock::Clock;
use duebridge_collector::{Ending, Flags, Host, RunError, RunReport, RunRequest};
use duebridge_config::{DesiredState, Status};
use duebridge_control_api::{ControlClient, ControlError};
use duebridge_http_client::{HttpTransport, Limits};
use duebridge_secrets::TokenSecret;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::exit::{Failure, Outcome};
use crate::handler::Folders;

const FORMAT: u32 = 1;
const MEMORY_FILE: &str = "agent.json";
/// A valid `--config` for the operator's commands, and what the agent goes by while the control plane is down.
const DESIRED_STATE_FILE: &str = "desired-state.json";
/// A last tick further ahead than this is left from a clock that was wrong.
const CLOCK_SLACK: SignedDuration = SignedDuration::from_hours(24);

/// What the agent keeps over a restart, so that it makes up for a run that it missed.
#[derive(Serialize, Deserialize)]
struct Memory {
    format: u32,
    /// The schedule has been followed up to this time.
    followed_until: Timestamp,
}

pub(crate) struct Agent {
    url: String,
    handler: String,
    folders: Folders,
    control: ControlClient,
    clock: Arc<dyn Clock>,
    pub stop: Arc<AtomicBool>,
    desired: Option<DesiredState>,
    followed_until: Option<Timestamp>,
    /// What was last complained of, so that it is not again at every look.
    complaint: Option<String>,
}

impl Agent {
    pub(crate) fn new(
        url: &str,
        handler: &str,
        token: TokenSecret,
        folders: Folders,
        clock: Arc<dyn Clock>,
    ) -> Outcome<Self> {
        let transport = Arc::new(HttpTransport::new(&token.tls, Limits::CONTROL));
        let control = ControlClient::new(url, token, transport, clock.clone()).map_err(Failure::usage)?;
        let read = |file: &str| std::fs::read(folders.data.join(file)).ok();
        let memory =
            read(MEMORY_FILE).and_then(|bytes| serde_json::from_slice::<serde_json::Value>(&bytes).ok());
        if memory.as_ref().is_some_and(|memory| memory["format"].as_u64() > Some(FORMAT.into())) {
            return Err(Failure::usage(format!(
                "{MEMORY_FILE} in --data is of a newer format; upgrade Duebridge"
            )));
        }
        let desired = read(DESIRED_STATE_FILE).and_then(|bytes| DesiredState::parse(&bytes).ok());
        if let Some(other) = desired.as_ref().filter(|desired| desired.id != handler) {
            return Err(Failure::usage(format!(
                "--data belongs to the handler `{}`; give each handler its own folder",
                other.id
            )));
        }
        Ok(Self {
            followed_until: memory
                .and_then(|memory| Memory::deserialize(memory).ok())
                .map(|memory| memory.followed_until),
            url: url.to_owned(),
            handler: handler.to_owned(),
            stop: Arc::default(),
            complaint: None,
            desired,
            folders,
            control,
            clock,
        })
    }

    /// Follows the control plane, and does a run if one is due. Fails only where waiting cannot help.
    pub(crate) fn look(&mut self, prepare: &dyn Fn(&mut Host)) -> Outcome<Option<RunReport>> {
        let complaint = self.follow()?;
        match &complaint {
            Some(complaint) if self.complaint.as_ref() != Some(complaint) => tracing::warn!("{complaint}"),
            None if self.complaint.is_some() => tracing::info!("the desired state is followed again"),
            _ => {}
        }
        self.complaint = complaint;
        let Some(desired) = self.desired.clone() else { return Ok(None) };
        let now = self.clock.now();
        let since = self.followed_until.filter(|until| until.duration_since(now) < CLOCK_SLACK);
        let due = since.and_then(|since| desired.schedule.next_after(since)).is_some_and(|tick| tick <= now);
        let report =
            (due && desired.status.is_some_and(Status::schedule_is_on)).then(|| self.run(desired, prepare));
        let to_repeat = report.as_ref().is_some_and(|report| match report.ending {
            Ending::Failed(RunError::Busy) => true,
            Ending::Failed(_) => self.stop.load(Ordering::Relaxed),
            _ => false,
        });
        if since.is_none() || (due && !to_repeat) {
            self.followed_until = Some(now);
            self.store(MEMORY_FILE, &Memory { format: FORMAT, followed_until: now });
        }
        Ok(report)
    }

    /// Takes in the desired state, and says what stands in the way.
    fn follow(&mut self) -> Outcome<Option<String>> {
        let mut desired = match self.control.desired_state(&self.handler) {
            Ok(desired) => desired,
            Err(error) => return wait_out(error),
        };
        // This address is known to work from here.
        desired.control_plane_url = Some(self.url.clone());
        let mut complaint = None;
        if desired.status == Some(Status::Provisioning) {
            complaint = match self.host(desired.clone()).and_then(|mut host| self.folders.connect(&mut host))
            {
                Err(error) => Some(format!("the handler cannot start: {error}")),
                Ok(()) => self.control.report_active(&self.handler).map_or_else(wait_out, |()| Ok(None))?,
            };
            if complaint.is_none() {
                desired.status = Some(Status::Active);
            }
        }
        if self.desired.as_ref() != Some(&desired) {
            let next_run = desired.schedule.next_after(self.clock.now()).map(|tick| tick.to_string());
            tracing::info!(
                status = desired.status.map(Status::as_str),
                next_run,
                "following the desired state"
            );
            self.store(DESIRED_STATE_FILE, &desired);
            self.desired = Some(desired);
        }
        Ok(complaint)
    }

    fn host(&self, desired: DesiredState) -> Result<Host, RunError> {
        Ok(Host { stop: self.stop.clone(), ..self.folders.open(desired, self.clock.clone())? })
    }

    fn run(&self, desired: DesiredState, prepare: &dyn Fn(&mut Host)) -> RunReport {
        let request = RunRequest::new(self.clock.now(), Flags::default());
        self.folders.run(desired, self.clock.clone(), &request, |host| {
            host.stop = self.stop.clone();
            prepare(host);
        })
    }

    /// A full disk must not end the agent, which has to report it.
    fn store(&self, file: &str, content: &impl Serialize) {
        let write = || -> std::io::Result<()> {
            std::fs::create_dir_all(&self.folders.data)?;
            let mut draft = tempfile::NamedTempFile::new_in(&self.folders.data)?;
            draft.write_all(&serde_json::to_vec_pretty(content)?)?;
            draft.as_file().sync_all()?;
            draft.persist(self.folders.data.join(file))?;
            Ok(())
        };
        if let Err(error) = write() {
            tracing::warn!(
                "cannot write {file} in {}: {error}. Check the disk and its permissions",
                self.folders.data.display()
            );
        }
    }
}

/// Gives the complaint about an error that may pass, and fails on one that only a person can mend.
fn wait_out(error: ControlError) -> Outcome<Option<String>> {
    match error {
        ControlError::Refused { status: 401 | 403 | 404, .. } => Err(Failure::usage(error)),
        _ => Ok(Some(error.to_string())),
    }
}
