//! The operator's commands, run beside the state.

use std::sync::Arc;
use std::time::Duration;

use duebridge_collector::operator::{self, Dependencies, Response};
use duebridge_collector::{Host, RunError};
use duebridge_engine::store::Store;
use duebridge_storage::SqliteStore;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::function::Function;
use crate::wire::{Command, Refusal, Request, VERSION};

/// Leaves two of Lambda's 15 minutes for the page in hand and the answer.
const TIME: Duration = Duration::from_secs(13 * 60);

pub(super) fn answer(function: &Function, request: Request) -> Result<Value, Refusal> {
    let command = serde_json::from_value(request.command).ok().filter(|_| request.version <= VERSION);
    let command = command.ok_or_else(|| {
        let version = env!("CARGO_PKG_VERSION");
        Refusal::Config(format!("the stack runs Duebridge {version}, which lacks this command. Deploy first"))
    })?;
    Ok(match command {
        Command::StateMachine => json!(function.settings.state_machine),
        Command::Manifests { run_id } => {
            json!(duebridge_collector::manifests(&**function.store()?, &run_id)?)
        }
        Command::Perform(request) => json!(perform(function, &request)?),
    })
}

fn perform(function: &Function, request: &operator::Request) -> Result<Response, RunError> {
    let (host, deadline) = (function.host()?, Timestamp::now().checked_add(TIME).ok());
    let folder =
        tempfile::tempdir().map_err(|error| RunError::Failed(format!("cannot use /tmp: {error}")))?;
    // On disk, so that a preview of any size fits the function's memory.
    let scratch: Option<Arc<dyn Store>> = match request {
        operator::Request::Preview(_) => Some(Arc::new(SqliteStore::open(&folder.path().join("state"))?)),
        _ => None,
    };
    let loader = |host: &Host, secret| {
        let delivery = duebridge_targets::delivery(
            &host.config.delivery,
            &host.config.retry,
            secret,
            host.clock.clone(),
        );
        delivery.map(|(_, target)| target)
    };
    operator::perform(
        &host,
        request,
        &Dependencies { secrets: &function.secrets(), loader: &loader, scratch, deadline },
    )
}
