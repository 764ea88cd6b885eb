//! Runs as executions of the state machine.

use aws_sdk_sfn::Client;
use aws_sdk_sfn::types::ExecutionStatus;
use duebridge_collector::{Ending, RunError, RunRequest};
use serde::Deserialize;
use serde_json::json;

use crate::client::call;
use crate::wire::{Run, Stage};
use crate::{Aws, AwsError};

pub(crate) struct Executions {
    client: Client,
    machine: String,
}

pub(crate) enum Standing {
    /// It was never started, or so recently that Step Functions does not show it yet.
    Unseen,
    /// With the number of the execution that is at work, from 1.
    Running(u32),
    Ended(Ending),
}

/// What the loop of `run.tf` carries.
#[derive(Deserialize)]
struct Output {
    run: Run,
    part: u32,
}

impl Executions {
    pub fn new(aws: &Aws, machine: &str) -> Self {
        Self { client: Client::new(&aws.config), machine: machine.to_owned() }
    }

    /// Gives the execution's ARN. Starting the same run again does nothing.
    pub fn start(&self, request: &RunRequest) -> Result<String, AwsError> {
        let start = self.client.start_execution().state_machine_arn(&self.machine).name(&request.id);
        match call("states:StartExecution", start.input(json!(request.flags).to_string()).send()) {
            Err(error) if error.code() != Some("ExecutionAlreadyExists") => Err(error),
            _ => Ok(self.arn(&request.id, 1)),
        }
    }

    pub fn is_any_running(&self) -> Result<bool, AwsError> {
        let list = self.client.list_executions().state_machine_arn(&self.machine);
        let running = call(
            "states:ListExecutions",
            list.status_filter(ExecutionStatus::Running).max_results(1).send(),
        )?;
        Ok(!running.executions.is_empty())
    }

    /// Follows a run from its execution with this number to its latest.
    pub fn standing(&self, run_id: &str, mut part: u32) -> Result<Standing, AwsError> {
        let action = "states:DescribeExecution";
        loop {
            let arn = self.arn(run_id, part);
            let execution = match call(action, self.client.describe_execution().execution_arn(&arn).send()) {
                Err(error) if error.code() == Some("ExecutionDoesNotExist") => {
                    return Ok(if part == 1 { Standing::Unseen } else { Standing::Running(part) });
                }
                other => other?,
            };
            let error = match (&execution.status, execution.error.as_deref(), execution.cause) {
                (ExecutionStatus::Running, ..) => return Ok(Standing::Running(part)),
                (ExecutionStatus::Succeeded, ..) => {
                    let output = serde_json::from_str(execution.output.as_deref().unwrap_or_default());
                    let output: Output = output.map_err(|_| AwsError::Garbled { action })?;
                    match output.run.next {
                        Stage::Done => return Ok(Standing::Ended(Ending::Delivered)),
                        Stage::Skipped => return Ok(Standing::Ended(Ending::Paused)),
                        Stage::Busy => RunError::Busy,
                        _ => {
                            part = output.part.max(part + 1);
                            continue;
                        }
                    }
                }
                (_, Some("Duebridge.Refused"), Some(cause)) => RunError::Config(cause),
                (_, Some("Duebridge.RunFailed"), Some(cause)) => RunError::Failed(cause),
                (status, error, cause) => RunError::Failed(format!(
                    "the execution {arn} ended as {status} ({}). Nothing is lost: once its lease has expired, in 20 \
                     minutes at most, the next run goes on from it",
                    cause.as_deref().or(error).unwrap_or("no cause given"),
                )),
            };
            return Ok(Standing::Ended(Ending::Failed(error)));
        }
    }

    fn arn(&self, run_id: &str, part: u32) -> String {
        let first = format!("{}:{run_id}", self.machine.replacen(":stateMachine:", ":execution:", 1));
        if part == 1 { first } else { format!("{first}-part-{part}") }
    }
}
