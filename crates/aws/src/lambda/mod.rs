//! The Lambda. One binary serves all five functions; its role decides what it can do.

pub(crate) mod function;
mod operator;
mod overdue;
mod requests;
mod scratch;
mod steps;

use std::process::ExitCode;

use duebridge_collector::RunError;
use jiff::Timestamp;
use lambda_runtime::{Diagnostic, LambdaEvent, service_fn};
use serde_json::{Value, json};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use self::function::{Function, Time};
use crate::environment::variable;
use crate::wire::Event;

/// Serves invocations until Lambda ends the process.
pub fn serve() -> ExitCode {
    start_logging();
    match serve_invocations() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn serve_invocations() -> Result<(), lambda_runtime::Error> {
    // It lasts as long as the process, and keeps its connections between invocations.
    let function: &'static Function = Box::leak(Box::new(Function::from_environment()?));
    let handler = service_fn(move |event: LambdaEvent<Value>| async move {
        let timeout = Timestamp::try_from(event.context.deadline()).unwrap_or(Timestamp::MAX);
        // The collector blocks, and SFTP brings a runtime of its own.
        let outcome = tokio::task::spawn_blocking(move || handle(function, event.payload, timeout)).await;
        // A panic's message is in the log. It could quote a row, so it stays out of the history.
        let outcome = outcome.unwrap_or_else(|_| Err("the function panicked".to_owned()));
        outcome.map_err(|error_message| {
            tracing::error!("{error_message}");
            Diagnostic { error_type: "Duebridge.Unavailable".to_owned(), error_message }
        })
    });
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(lambda_runtime::run(handler))
}

/// An error makes the state machine call again.
pub(crate) fn handle(function: &Function, event: Value, timeout: Timestamp) -> Result<Value, String> {
    let time = Time::new(function.settings.step_time, timeout);
    let event = serde_json::from_value(event).map_err(|_| {
        "this is no event of this version. Start an execution of the state machine, or use `duebridge-aws`"
    })?;
    Ok(match (event, function.settings.step) {
        (Event::Start { input, execution, at }, Some(_)) => json!(steps::start(input, &execution, at)),
        (Event::Step(run), Some(_)) => json!(steps::step(function, run, time)?),
        (Event::Crashed { run, crash }, Some(_)) => {
            json!(steps::step(function, steps::crashed(run, &crash), time)?)
        }
        (Event::Operator(request), _) => json!(operator::answer(function, request, time)),
        (Event::Watch { schedule_is_on }, None) => {
            json!(watch(function, schedule_is_on, time).map_err(|error| error.to_string())?)
        }
        _ => return Err("this event is for another function of the stack".to_owned()),
    })
}

/// Feeds the alarm, and then takes up the control plane's requests.
fn watch(function: &Function, schedule_is_on: bool, time: Time) -> Result<(), RunError> {
    let (mut host, executions) = (function.host(time)?, function.executions());
    let is_running = executions.is_any_running()?;
    let is_overdue = overdue::is_overdue(&host, schedule_is_on, is_running)?;
    let stack = function.settings.state_machine.rsplit(':').next().unwrap_or_default();
    println!("{}", overdue::metric(stack, is_overdue, Timestamp::now()));
    if schedule_is_on {
        host.connect_control(&function.secrets())?;
        requests::Requests { function, host: &host, executions, time }.serve(is_running)?;
    }
    Ok(())
}

fn start_logging() {
    let level = variable("DUEBRIDGE_LOG").and_then(|level| level.parse().ok()).unwrap_or(LevelFilter::INFO);
    // Libraries stay silent: they log headers and payloads.
    let ours = tracing_subscriber::registry().with(Targets::new().with_target("duebridge", level));
    ours.with(tracing_subscriber::fmt::layer().json().flatten_event(true).with_target(false)).init();
}
