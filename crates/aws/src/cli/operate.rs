//! The operator's commands: done by the stack's operator function, and shown here.

use std::io::Write;

use anyhow::anyhow;
use duebridge_collector::operator::{self, EraseRequest, Program, RejectsRequest, Request};

use super::output::{Failure, Outcome, Stdout, note};
use super::stack::{Stack, StackArgs};
use crate::wire;

pub(super) type Command = operator::Command<Request, StackArgs>;

impl Program for StackArgs {
    fn example(arguments: &str) -> String {
        format!("duebridge-aws {arguments} --stack duebridge-musterstadt-prod")
    }
}

pub(super) fn run(Command { request, flags: args }: Command) -> Outcome {
    if args.json && matches!(request, Request::Rejects(RejectsRequest { csv: true, .. })) {
        return Err(Failure::usage(anyhow!("--json and --csv exclude each other")));
    }
    let code = perform(&args.connect()?, &request, args.json, &mut Stdout)?;
    if let Request::Erase(EraseRequest { undo: false, dry_run: false, .. }) = request {
        note("the table's backups can bring their data back for the module's `recovery_days`, 35 by default");
    }
    match code {
        0 => Ok(()),
        code => Err(Failure { code, message: String::new() }),
    }
}

/// Writes the result, and gives the exit code that goes with it.
pub(super) fn perform(stack: &Stack, request: &Request, json: bool, out: &mut dyn Write) -> Outcome<u8> {
    let mut ask = |request: &Request| stack.ask(&wire::Command::Perform(request.clone()));
    operator::present(request, json, out, &mut ask).map_err(Failure::of_run)
}
