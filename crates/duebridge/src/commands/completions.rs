use clap::CommandFactory;
use clap_complete::Shell;

use crate::Cli;
use crate::exit::Outcome;
use crate::output::Stdout;

/// Print a script that completes commands and flags in a shell
#[derive(clap::Args)]
#[command(after_help = "Example:\n  duebridge completions bash > /etc/bash_completion.d/duebridge")]
pub(crate) struct Args {
    /// The shell to complete in
    shell: Shell,
}

pub(crate) fn run(args: Args) -> Outcome {
    clap_complete::generate(args.shell, &mut Cli::command(), "duebridge", &mut Stdout);
    Ok(())
}
