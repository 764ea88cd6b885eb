//! A run outside the schedule.

use std::time::Duration;

use duebridge_collector::{Ending, Flags, RunRequest, run_table};
use duebridge_control_api::Manifest;
use jiff::Timestamp;
use serde_json::json;

use super::output::{Failure, Outcome, note, print};
use super::stack::{Stack, StackArgs};
use crate::executions::{Executions, Standing};
use crate::wire::Command;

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

pub(super) fn run(args: Args) -> Outcome {
    let (stack, request) = (args.stack.connect()?, RunRequest::new(Timestamp::now(), args.flags));
    if args.detach {
        return print(&format!("{}\n", executions(&stack)?.start(&request)?));
    }
    run_and_show(&stack, request, args.stack.json)
}

/// Starts a run, waits for its end and prints its manifests.
pub(super) fn run_and_show(stack: &Stack, request: RunRequest, json: bool) -> Outcome {
    let executions = executions(stack)?;
    note(&format!("started {}; it goes on if this command is interrupted", executions.start(&request)?));
    let ending = wait_for(stack, &executions, &request.id).map_err(|it| it.and("The run itself goes on"))?;
    let manifests: Vec<Manifest> =
        stack.ask(&Command::Manifests { run_id: request.id }).map_err(Failure::of_run)?;
    print(&if json { format!("{:#}\n", json!(manifests)) } else { run_table(&manifests) })?;
    match ending {
        Ending::Delivered => {}
        Ending::Paused => note("the data handler is paused; an employee can resume it in the control plane"),
        Ending::Failed(error) => return Err(Failure::of_run(error)),
    }
    Ok(())
}

fn executions(stack: &Stack) -> Outcome<Executions> {
    let machine: String = stack.ask(&Command::StateMachine).map_err(Failure::of_run)?;
    Ok(Executions::new(&stack.aws, &machine))
}

fn wait_for(stack: &Stack, executions: &Executions, run_id: &str) -> Outcome<Ending> {
    let (mut wait, mut part) = (FIRST_WAIT, 1);
    loop {
        stack.aws.clock().sleep(wait);
        wait = wait.mul_f32(1.2).min(LONGEST_WAIT);
        match executions.standing(run_id, part)? {
            Standing::Ended(ending) => return Ok(ending),
            Standing::Running(latest) => part = latest,
            Standing::Unseen if wait < LONGEST_WAIT => {}
            Standing::Unseen => {
                return Err(anyhow::anyhow!("Step Functions does not show the execution").into());
            }
        }
    }
}
