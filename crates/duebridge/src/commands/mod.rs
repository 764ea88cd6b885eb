//! One file for each subcommand, with its `Args` and its `run`.

mod agent;
mod completions;
mod demo;
mod hub;
mod model;
mod operator;
mod run;
mod sandbox;
mod serve;
mod token;

use crate::exit::Outcome;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Demo(demo::Args),
    Run(run::Args),
    Hub(hub::Args),
    #[command(flatten)]
    Operator(operator::Command),
    Model(model::Args),
    Sandbox(sandbox::Args),
    Serve(serve::Args),
    Token(token::Args),
    Agent(agent::Args),
    Completions(completions::Args),
}

impl Command {
    pub(crate) fn run(self) -> Outcome {
        match self {
            Self::Demo(args) => demo::run(args),
            Self::Agent(args) => agent::run(args),
            Self::Run(args) => run::run(args),
            Self::Hub(args) => hub::run(args),
            Self::Operator(command) => operator::run(command),
            Self::Model(args) => model::run(args),
            Self::Sandbox(args) => sandbox::run(args),
            Self::Serve(args) => serve::run(args),
            Self::Token(args) => token::run(args),
            Self::Completions(args) => completions::run(args),
        }
    }
}
