//! Does the agent's runs and requests on this machine's folders.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use duebridge_clock::Clock;
use duebridge_collector::operator::{Request, Response, Work, account_of_command, account_of_run};
use duebridge_collector::{Flags, Host, RunError, RunReport, RunRequest, last_run_was_refused};
use duebridge_config::DesiredState;
use duebridge_control_api::{RequestEnd, RequestStatus};

use crate::handler::Folders;
use crate::local_command::LocalCommand;

pub(super) struct Worker {
    pub folders: Folders,
    pub clock: Arc<dyn Clock>,
    pub stop: Arc<AtomicBool>,
}

impl Worker {
    /// Opens the state, resolves the secrets, and tries the collector's token.
    pub(super) fn try_start(&self, desired: &DesiredState) -> Result<(), RunError> {
        let mut host = self.folders.open(desired.clone(), self.clock.clone())?;
        self.folders.connect(&mut host)?;
        let refusal = host.control.and_then(|control| control.mapping(&desired.id).err());
        refusal.map_or(Ok(()), |error| Err(RunError::Failed(error.to_string())))
    }

    pub(super) fn run(&self, desired: &DesiredState, flags: Flags, prepare: &dyn Fn(&mut Host)) -> RunReport {
        let request = RunRequest::new(self.clock.now(), flags);
        self.folders.run(desired.clone(), self.clock.clone(), &request, |host| {
            host.stop = self.stop.clone();
            prepare(host);
        })
    }

    /// Whether the last run's error may go away without a person's help.
    pub(super) fn may_pass(&self, desired: &DesiredState, error: &RunError) -> bool {
        let host = || self.folders.open(desired.clone(), self.clock.clone());
        !matches!(error, RunError::Config(_)) && !host().is_ok_and(|host| last_run_was_refused(&*host.store))
    }

    /// Also gives the report of the run, if the work had one.
    pub(super) fn carry_out(
        &self,
        desired: &DesiredState,
        work: Work,
        prepare: &dyn Fn(&mut Host),
    ) -> (RequestEnd, Option<RunReport>) {
        let (command, flags) = match work {
            Work::Run(flags) => (None, flags),
            Work::Command(request) => return (account_of_command(self.command(desired, &request)), None),
            Work::CommandAndRun(request, flags) => {
                match account_of_command(self.command(desired, &request)) {
                    end if end.status == RequestStatus::Done => (Some(end), flags),
                    end => return (end, None),
                }
            }
        };
        let report = self.run(desired, flags, prepare);
        (account_of_run(&report, command), Some(report))
    }

    fn command(&self, desired: &DesiredState, request: &Request) -> Result<Response, RunError> {
        let mut command = LocalCommand::open(&self.folders, desired.clone(), self.clock.clone(), request)?;
        command.host.stop = self.stop.clone();
        let response = command.perform(request, |_| {})?;
        command.finish(request).map(|()| response)
    }
}
