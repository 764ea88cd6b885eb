//! `duebridge-aws`: the pipeline's command, and the operator's commands against a stack.

mod deploy;
mod operate;
mod output;
mod run;
mod stack;
mod terraform;
mod trial;
mod zip;

use std::process::ExitCode;

use clap::Parser;
use output::{Failure, note};

/// Deploys and operates Duebridge's AWS stack
#[derive(Parser)]
#[command(
    name = "duebridge-aws",
    version,
    after_help = "Example:\n  duebridge-aws status --stack duebridge-musterstadt-prod\n\n\
        Credentials come from where the AWS CLI takes them: the environment, a profile, SSO or a role.\n\n\
        Exit codes: 0 done, 1 failed, 2 bad usage or configuration, 3 another run holds the state."
)]
enum Cli {
    Deploy(deploy::Args),
    Try(trial::Args),
    Run(run::Args),
    #[command(flatten)]
    Operate(operate::Command),
}

/// Does what the process's arguments say.
pub fn command_line() -> ExitCode {
    let outcome = match Cli::parse() {
        Cli::Deploy(args) => deploy::run(&args),
        Cli::Try(args) => trial::run(&args),
        Cli::Run(args) => run::run(args),
        Cli::Operate(command) => operate::run(command),
    };
    let Err(Failure { code, message }) = outcome else { return ExitCode::SUCCESS };
    if !message.is_empty() {
        note(&format!("error: {message}"));
    }
    ExitCode::from(code)
}
