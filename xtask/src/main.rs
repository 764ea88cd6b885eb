//! Interop suites, benchmarks and packaging.

mod bench;
mod control;
mod dist;
mod home;
mod hub;
mod interop;
mod lambda;
mod lint;
mod pgbouncer;
mod postgres;
mod process;
mod record;
mod tools;
mod workspace;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;

/// Development tasks
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    Interop(interop::Args),
    Bench(bench::Args),
    Record(record::Args),
    Dist(dist::Args),
    Lambda(lambda::Args),
    /// Check the Python and JavaScript
    Lint,
    #[command(hide = true)]
    Measure {
        program: OsString,
        arguments: Vec<OsString>,
    },
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Interop(args) => interop::run(args),
        Task::Bench(args) => bench::run(&args),
        Task::Record(args) => record::run(&args),
        Task::Dist(args) => dist::run(&args),
        Task::Measure { program, arguments } => bench::measure(&program, &arguments),
        Task::Lambda(args) => lambda::run(args),
        Task::Lint => lint::run(),
    };
    outcome
        .inspect_err(|error| eprintln!("error: {error:#}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
