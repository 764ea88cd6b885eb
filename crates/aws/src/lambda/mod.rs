//! The Lambda. One binary serves all five functions; its role decides what it can do.

pub(crate) mod function;
mod operator;
mod steps;

use std::process::ExitCode;

use lambda_runtime::{Diagnostic, LambdaEvent, service_fn};
use serde_json::{Value, json};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use self::function::Function;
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
        // The collector blocks, and SFTP brings a runtime of its own.
        let outcome = tokio::task::spawn_blocking(move || handle(function, event.payload)).await;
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
pub(crate) fn handle(function: &Function, event: Value) -> Result<Value, String> {
    let event = serde_json::from_value(event).map_err(|_| {
        "this is no event of this version. Start an execution of the state machine, or use `duebridge-aws`"
    })?;
    Ok(match (event, function.settings.step) {
        (Event::Start { input, execution, at }, Some(_)) => json!(steps::start(input, &execution, at)),
        (Event::Step(run), Some(_)) => json!(steps::step(function, run)?),
        (Event::Crashed { run, crash }, Some(_)) => {
            json!(steps::step(function, steps::crashed(run, &crash))?)
        }
        (Event::Operator(request), None) => json!(operator::answer(function, request)),
        _ => return Err("this event is for another function of the stack".to_owned()),
    })
}

fn start_logging() {
    let level = variable("DUEBRIDGE_LOG").and_then(|level| level.parse().ok()).unwrap_or(LevelFilter::INFO);
    // Libraries stay silent: they log headers and payloads.
    let ours = tracing_subscriber::registry().with(Targets::new().with_target("duebridge", level));
    ours.with(tracing_subscriber::fmt::layer().json().flatten_event(true).with_target(false)).init();
}
