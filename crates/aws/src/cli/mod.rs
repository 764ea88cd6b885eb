//! `duebridge-aws`: the pipeline's command, and the operator's commands against a stack.

mod deploy;
mod operate;
mod run;
mod stack;
mod terraform;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use clap::Parser;

use crate::wire::Refusal;

/// Deploys and operates Duebridge's AWS stack
#[derive(Parser)]
#[command(
    name = "duebridge-aws",
    version,
    after_help = "Credentials come from the environment, or else from the AWS CLI's current profile.\n\n\
        Exit codes: 0 done, 1 failed, 2 bad usage or configuration, 3 another run holds the state."
)]
enum Cli {
    Deploy(deploy::Args),
    Run(run::Args),
}

/// Does what the process's arguments say.
pub fn command_line() -> ExitCode {
    let outcome = match Cli::parse() {
        Cli::Deploy(args) => deploy::run(&args),
        Cli::Run(args) => run::run(args),
    };
    let Err(Failure { code, message }) = outcome else { return ExitCode::SUCCESS };
    note(&format!("error: {message}"));
    ExitCode::from(code)
}

type Outcome<T = ()> = Result<T, Failure>;

struct Failure {
    code: u8,
    message: String,
}

impl Failure {
    fn usage(error: impl Into<anyhow::Error>) -> Self {
        Self { code: 2, ..error.into().into() }
    }

    fn from_refusal(Refusal { code, message }: Refusal) -> Self {
        Self { code, message }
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

/// A reader that has had enough, such as `head`, is no failure.
fn print(text: &str) -> Outcome {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(anyhow::Error::from(error).context("the output is incomplete").into())
        }
        _ => Ok(()),
    }
}

fn note(line: &str) {
    writeln!(std::io::stderr(), "{line}").ok();
}
