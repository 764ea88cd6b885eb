//! A run outside the schedule.

use std::time::Duration;

use aws_sdk_sfn::Client;
use aws_sdk_sfn::operation::describe_execution::DescribeExecutionOutput;
use aws_sdk_sfn::types::ExecutionStatus;
use duebridge_collector::{Flags, RunError, RunRequest, run_table};
use duebridge_control_api::Manifest;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use super::output::{Failure, Outcome, note, print};
use super::stack::{Stack, StackArgs};
use crate::client::call;
use crate::wire::{Command, Run, Stage};

const FIRST_WAIT: Duration = Duration::from_millis(250);
const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// Start a run now, and wait for its end
#[derive(clap::Args)]
#[command(after_help = "Example:\n  duebridge-aws run --stack duebridge-musterstadt-prod --reconcile")]
pub(super) struct Args {
    #[command(flatten)]
    stack: StackArgs,
    #[command(flatten)]
    flags: Flags,
    /// Print the execution's ARN, and do not wait
    #[arg(long, conflicts_with = "json")]
    detach: bool,
}

/// What the loop of `run.tf` carries.
#[derive(Deserialize)]
struct Output {
    run: Run,
    part: u32,
}

pub(super) fn run(args: Args) -> Outcome {
    let stack = args.stack.connect()?;
    let machine: String = stack.ask(&Command::StateMachine).map_err(Failure::of_run)?;
    let request = RunRequest::new(Timestamp::now(), args.flags);
    let start = Client::new(&stack.aws.config).start_execution().state_machine_arn(machine);
    let start = start.name(&request.id).input(json!(request.flags).to_string());
    let started = call("states:StartExecution", start.send())?;
    if args.detach {
        return print(&format!("{}\n", started.execution_arn));
    }
    note(&format!("started {}; it goes on if this command is interrupted", started.execution_arn));
    let ending = follow(&stack, &started.execution_arn)?;
    let manifests: Vec<Manifest> =
        stack.ask(&Command::Manifests { run_id: request.id }).map_err(Failure::of_run)?;
    print(&if args.stack.json { format!("{:#}\n", json!(manifests)) } else { run_table(&manifests) })?;
    ending
}

/// Waits for the last execution of a run. The outer error is the waiting's, the inner one the run's.
fn follow(stack: &Stack, first: &str) -> Outcome<Outcome> {
    let mut execution = wait_for(stack, first)?;
    while let Some(output) =
        execution.output.as_deref().filter(|_| execution.status == ExecutionStatus::Succeeded)
    {
        let Output { run, part } = serde_json::from_str(output)?;
        match run.next {
            Stage::Done => return Ok(Ok(())),
            Stage::Busy => return Ok(Err(Failure::of_run(RunError::Busy))),
            Stage::Skipped => {
                note("the data handler is paused; an employee can resume it in the control plane");
                return Ok(Ok(()));
            }
            _ => execution = wait_for(stack, &format!("{first}-part-{part}"))?,
        }
    }
    let error = match (execution.error.as_deref(), execution.cause) {
        (Some("Duebridge.Refused"), Some(cause)) => RunError::Config(cause),
        (Some("Duebridge.RunFailed"), Some(cause)) => RunError::Failed(cause),
        (error, cause) => RunError::Failed(format!(
            "the execution {} ended as {} ({}). Nothing is lost: once its lease has expired, in 20 minutes at \
             most, the next run goes on from it",
            execution.execution_arn,
            execution.status,
            cause.as_deref().or(error).unwrap_or("no cause given"),
        )),
    };
    Ok(Err(Failure::of_run(error)))
}

fn wait_for(stack: &Stack, arn: &str) -> Outcome<DescribeExecutionOutput> {
    let client = Client::new(&stack.aws.config);
    let mut wait = FIRST_WAIT;
    loop {
        stack.aws.clock().sleep(wait);
        wait = wait.mul_f32(1.2).min(LONGEST_WAIT);
        match call("states:DescribeExecution", client.describe_execution().execution_arn(arn).send()) {
            Ok(execution) if execution.status != ExecutionStatus::Running => return Ok(execution),
            // A new execution may take a moment to be seen.
            Err(error) if error.code() != Some("ExecutionDoesNotExist") || wait == LONGEST_WAIT => {
                return Err(Failure::from(error).and("The run itself goes on"));
            }
            _ => {}
        }
    }
}
