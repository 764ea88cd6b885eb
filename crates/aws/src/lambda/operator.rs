//! The operator's commands, run beside the state.

use serde_json::{Value, json};

use super::function::Function;
use crate::wire::{Command, Refusal, Request, VERSION};

pub(super) fn answer(function: &Function, request: Request) -> Result<Value, Refusal> {
    let command = serde_json::from_value(request.command).ok().filter(|_| request.version <= VERSION);
    let command = command.ok_or_else(|| Refusal {
        code: 2,
        message: format!(
            "the stack runs Duebridge {}, which lacks this command. Deploy first",
            env!("CARGO_PKG_VERSION")
        ),
    })?;
    Ok(match command {
        Command::StateMachine => json!(function.state_machine),
        Command::Manifests { run_id } => {
            json!(duebridge_collector::manifests(&**function.store()?, &run_id)?)
        }
    })
}
