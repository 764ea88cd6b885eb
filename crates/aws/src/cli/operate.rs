//! The operator's commands: done by the stack's operator function, and shown here.

use std::io::Write;

use anyhow::anyhow;
use duebridge_collector::operator::{
    self, EraseRequest, PreviewRequest, RefreshRequest, RejectsRequest, Request, ResendRequest, StatusRequest,
};

use super::stack::{Stack, StackArgs};
use super::{Failure, Outcome, Stdout};
use crate::wire;

macro_rules! example {
    ($command:literal) => {
        concat!("Example:\n  duebridge-aws ", $command, " --stack duebridge-musterstadt-prod")
    };
}

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Try the secrets, SAP and the Loader from inside the stack
    #[command(after_help = example!("check"))]
    Check(StackArgs),
    /// Show what a run would send; send and store nothing
    #[command(after_help = example!("preview"))]
    Preview(Args<PreviewRequest>),
    /// Show the watermark, the last runs and what waits; or one row
    #[command(after_help = example!("status open_items 4711-0-1"))]
    Status(Args<StatusRequest>),
    /// List the rejected, unmappable and held rows
    #[command(after_help = example!("rejects --csv"))]
    Rejects(Args<RejectsRequest>),
    /// Read one debtor from SAP now, and send the differences
    #[command(after_help = example!("refresh --debtor 1000042"))]
    Refresh(Args<RefreshRequest>),
    /// Have the next run send rows again
    #[command(after_help = example!("resend payments"))]
    Resend(Args<ResendRequest>),
    /// Delete a debtor at the Loader and in the state, for good
    #[command(after_help = example!("erase --debtor 1000042"))]
    Erase(Args<EraseRequest>),
}

#[derive(clap::Args)]
pub(super) struct Args<R: clap::Args> {
    #[command(flatten)]
    stack: StackArgs,
    #[command(flatten)]
    request: R,
}

pub(super) fn run(command: Command) -> Outcome {
    let (args, request) = match command {
        Command::Check(stack) => (stack, Request::Check),
        Command::Preview(Args { stack, request }) => (stack, Request::Preview(request)),
        Command::Status(Args { stack, request }) => (stack, Request::Status(request)),
        Command::Rejects(Args { stack, request }) if stack.json && request.csv => {
            return Err(Failure::usage(anyhow!("--json and --csv exclude each other")));
        }
        Command::Rejects(Args { stack, request }) => (stack, Request::Rejects(request)),
        Command::Refresh(Args { stack, request }) => (stack, Request::Refresh(request)),
        Command::Resend(Args { stack, request }) => (stack, Request::Resend(request)),
        Command::Erase(Args { stack, request }) => (stack, Request::Erase(request)),
    };
    match perform(&args.connect()?, &request, args.json, &mut Stdout)? {
        0 => Ok(()),
        code => Err(Failure { code, message: String::new() }),
    }
}

/// Writes the result, and gives the exit code that goes with it.
pub(super) fn perform(stack: &Stack, request: &Request, json: bool, out: &mut dyn Write) -> Outcome<u8> {
    let mut ask = |request: &Request| stack.ask(&wire::Command::Perform(request.clone()));
    operator::present(request, json, out, &mut ask).map_err(Failure::of_run)
}
