//! The collector's steps, as tasks of the state machine.

use duebridge_collector::{Flags, Host, Next, RunError, has_delivered};
use jiff::Timestamp;
use serde_json::Value;

use super::function::{Function, Time};
use super::overdue;
use crate::wire::{self, Crash, Run, Stage, VERSION};

/// Step Functions takes 32,768 characters as the cause of a failure.
const LONGEST_ERROR: usize = 4000;

/// Reads an execution's input, which holds the flags of `run`.
pub(super) fn start(input: Value, execution: &str, at: Timestamp) -> Run {
    let run_id = wire::run_id(execution, at);
    let run = Run {
        version: VERSION,
        run_id,
        flags: Flags::default(),
        next: Stage::Report,
        error: None,
        misconfigured: false,
    };
    match duebridge_config::from_value(input) {
        Ok(flags) => Run { flags, ..run },
        Err(invalid) => ended(failing(run, &RunError::Config(format!("the execution's input: {invalid}")))),
    }
}

/// Makes one step. An error means that the same step should be made again.
pub(super) fn step(function: &Function, run: Run, time: Time) -> Result<Run, String> {
    if run.version > VERSION {
        let newer = "this run was begun by a newer Duebridge. Start another".to_owned();
        return Ok(ended(failing(run, &RunError::Failed(newer))));
    }
    let outcome = match &run.error {
        None => work(function, &run, time),
        Some(error) => report_failure(function, &run, error, time),
    };
    let run = match outcome {
        Ok(Stage::Failed) => ended(run),
        Ok(next) => Run { next, error: None, ..run },
        Err(RunError::Unavailable(cause)) => return Err(cause),
        Err(RunError::Busy) => Run { next: Stage::Busy, ..run },
        // Reporting has failed as well, and the first error is the one to know of.
        Err(_) if run.error.is_some() => ended(run),
        Err(error) => failing(run, &error),
    };
    match &run.error {
        Some(error) => tracing::error!(run = run.run_id, next = ?run.next, "{error}"),
        None => tracing::info!(run = run.run_id, next = ?run.next, "step made"),
    }
    Ok(run)
}

/// The run, with the crash as the failure to report.
pub(super) fn crashed(run: Run, crash: &Crash) -> Run {
    if run.error.is_some() {
        return run;
    }
    // Lambda's cause is JSON, and that of Step Functions itself is text.
    let cause = crash.cause.as_deref().unwrap_or_default();
    let message = serde_json::from_str::<Value>(cause).ok();
    let cause = message.as_ref().and_then(|message| message["errorMessage"].as_str()).unwrap_or(cause);
    let error = format!(
        "the run broke off at its step `{}`, on every attempt, with {}: {cause}. Nothing is lost, and the next run goes on from \
         here. The function's log in CloudWatch has more",
        format!("{:?}", run.next).to_lowercase(),
        crash.error.as_deref().unwrap_or("an error"),
    );
    failing(run, &RunError::Failed(error))
}

fn work(function: &Function, run: &Run, time: Time) -> Result<Stage, RunError> {
    let mut host = function.host(time)?;
    function.settings.step.map_or(Ok(()), |step| function.connect(&mut host, step))?;
    match duebridge_collector::step(&host, &run.request(), Some(time.soft))? {
        Next::Done => finish(function, &host, run),
        next => Ok(next.into()),
    }
}

fn finish(function: &Function, host: &Host, run: &Run) -> Result<Stage, RunError> {
    if let Err(error) = function.store()?.medium().sweep() {
        tracing::warn!("loose chunks are left for a later run: {error}");
    }
    let manifests = duebridge_collector::manifests(&*host.store, &run.run_id)?;
    overdue::settle(host)?;
    // Without an error, a run ends early only because the handler is paused.
    Ok(if has_delivered(&*host.store, &manifests)? { Stage::Done } else { Stage::Skipped })
}

fn report_failure(function: &Function, run: &Run, error: &str, time: Time) -> Result<Stage, RunError> {
    let mut host = function.host(time)?;
    if let Err(cause) = function.connect(&mut host, Next::Report) {
        tracing::warn!(run = run.run_id, "the control plane cannot be told of the failure: {cause}");
    }
    let manifests = duebridge_collector::fail(&host, &run.request(), error);
    // What failed may have been only the way back from the run's last write.
    let delivered = has_delivered(&*host.store, &manifests)?;
    if delivered { overdue::settle(&host).map(|()| Stage::Done) } else { Ok(Stage::Failed) }
}

/// Hands the error to the one function that can reach the control plane.
fn failing(run: Run, error: &RunError) -> Run {
    let misconfigured = matches!(error, RunError::Config(_));
    let error = Some(error.to_string().chars().take(LONGEST_ERROR).collect());
    Run { next: Stage::Report, error, misconfigured, ..run }
}

/// The end of a run that has an error.
fn ended(run: Run) -> Run {
    Run { next: if run.misconfigured { Stage::Refused } else { Stage::Failed }, ..run }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn started(input: Value) -> Run {
        start(input, "arn:aws:states:eu-central-1:111122223333:execution:stack:name", Timestamp::UNIX_EPOCH)
    }

    #[test]
    fn every_flag_of_run_is_an_input() {
        let input =
            json!({"since": "2026-12-01", "moved": "keep", "reconcile": true, "allow_mass_removal": true});
        let run = started(input.clone());
        assert_eq!((run.next, json!(run.flags)), (Stage::Report, input));
    }

    #[test]
    fn a_misspelt_input_is_refused_before_the_run_begins() {
        let run = started(json!({"reconcil": true}));
        assert_eq!(run.next, Stage::Refused);
        assert!(run.error.unwrap().contains("`reconcile`"));
    }

    #[test]
    fn a_crash_names_the_step_and_what_lambda_said() {
        let run = Run { next: Stage::Collect, ..started(json!({})) };
        let cause =
            json!({"errorType": "Sandbox.Timedout", "errorMessage": "Task timed out after 900.00 seconds"});
        let crash = Crash { error: Some("Sandbox.Timedout".into()), cause: Some(cause.to_string()) };
        let error = crashed(run, &crash).error.unwrap();
        assert!(error.starts_with(
            "the run broke off at its step `collect`, on every attempt, with Sandbox.Timedout: Task timed out"
        ));
    }
}
