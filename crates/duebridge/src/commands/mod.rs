//! One file for each subcommand, with its `Args` and its `run`.

mod completions;

use crate::exit::Outcome;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Completions(completions::Args),
}

impl Command {
    pub(crate) fn run(self) -> Outcome {
        match self {
            Self::Completions(args) => completions::run(args),
        }
    }
}
