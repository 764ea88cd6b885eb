//! The command line.

// `println!` panics when the reader has gone, as with `| head`. `outln!` and `errln!` do not.
#![warn(clippy::print_stdout, clippy::print_stderr)]

#[macro_use]
mod output;

mod agent;
mod commands;
mod demo;
mod exit;
mod handler;
mod local_command;
mod logging;
mod progress;
mod stop;

use std::process::ExitCode;

use clap::Parser;

// With the system's allocator, a first run takes 5% more instructions.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Keeps a receivables platform in step with SAP FI-CA
#[derive(Parser)]
#[command(
    name = "duebridge",
    version,
    after_help = "Example:\n  duebridge demo --once\n\n\
        Exit codes: 0 done, 1 failed, 2 bad usage or configuration, 3 another run holds the state."
)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
    #[command(flatten)]
    logging: logging::Args,
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    let format = cli.logging.format;
    let outcome = logging::start(&cli.logging).and_then(|()| cli.command.run());
    match outcome.and(output::finish()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => failure.report(format),
    }
}
