//! One file for each subcommand, with its `Args` and its `run`.

mod completions;
mod sandbox;

use crate::exit::Outcome;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Sandbox(sandbox::Args),
    Completions(completions::Args),
}

impl Command {
    pub(crate) fn run(self) -> Outcome {
        match self {
            Self::Sandbox(args) => sandbox::run(args),
            Self::Completions(args) => completions::run(args),
        }
    }
}
