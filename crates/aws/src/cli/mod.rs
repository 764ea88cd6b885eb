//! `duebridge-aws`: the pipeline's command, and the operator's commands against a stack.

mod deploy;
mod operate;
mod run;
mod stack;
mod terraform;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use anyhow::Context;
use clap::Parser;
use duebridge_collector::RunError;

/// Deploys and operates Duebridge's AWS stack
#[derive(Parser)]
#[command(
    name = "duebridge-aws",
    version,
    after_help = "Example:\n  duebridge-aws status --stack duebridge-musterstadt-prod\n\n\
        Credentials come from the environment, or else from the AWS CLI's current profile.\n\n\
        Exit codes: 0 done, 1 failed, 2 bad usage or configuration, 3 another run holds the state."
)]
enum Cli {
    Deploy(deploy::Args),
    Run(run::Args),
    #[command(flatten)]
    Operate(operate::Command),
}

/// Does what the process's arguments say.
pub fn command_line() -> ExitCode {
    let outcome = match Cli::parse() {
        Cli::Deploy(args) => deploy::run(&args),
        Cli::Run(args) => run::run(args),
        Cli::Operate(command) => operate::run(command),
    };
    let Err(Failure { code, message }) = outcome else { return ExitCode::SUCCESS };
    if !message.is_empty() {
        note(&format!("error: {message}"));
    }
    ExitCode::from(code)
}

type Outcome<T = ()> = Result<T, Failure>;

struct Failure {
    code: u8,
    /// Empty if the output has said it all.
    message: String,
}

impl Failure {
    fn usage(error: impl Into<anyhow::Error>) -> Self {
        Self { code: 2, ..error.into().into() }
    }

    fn of_run(error: RunError) -> Self {
        let code = match error {
            RunError::Failed(_) | RunError::Unavailable(_) => 1,
            RunError::Config(_) => 2,
            RunError::Busy => 3,
        };
        Self { code, message: error.to_string() }
    }

    fn and(self, sentence: &str) -> Self {
        Self { message: format!("{}. {sentence}", self.message), ..self }
    }
}

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self { code: 1, message: format!("{:#}", error.into()) }
    }
}

/// Standard output, for which a reader that has had enough, such as `head`, is no failure.
struct Stdout;

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        let mut out = std::io::stdout();
        match out.write_all(bytes).and_then(|()| out.flush()) {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error),
            _ => Ok(bytes.len()),
        }
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

fn print(text: &str) -> Outcome {
    Ok(Stdout.write_all(text.as_bytes()).context("the output is incomplete")?)
}

fn note(line: &str) {
    writeln!(std::io::stderr(), "{line}").ok();
}
