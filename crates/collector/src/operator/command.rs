//! The operator's commands on the command line of either program.

use clap::{ArgMatches, FromArgMatches, Subcommand};

/// The flags with which one program finds the state.
pub trait Program: clap::Args {
    /// A whole command line for the help, around a command's own arguments.
    fn example(arguments: &str) -> String;
}

/// One of the subcommands of `R`, each of which also takes the flags of `P`.
pub struct Command<R, P> {
    pub request: R,
    pub flags: P,
}

impl<R: Subcommand, P: Program> FromArgMatches for Command<R, P> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let own = matches.subcommand().map_or(matches, |(_, own)| own);
        Ok(Self { request: R::from_arg_matches(matches)?, flags: P::from_arg_matches(own)? })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|parsed| *self = parsed)
    }
}

impl<R: Subcommand, P: Program> Subcommand for Command<R, P> {
    fn augment_subcommands(program: clap::Command) -> clap::Command {
        R::augment_subcommands(program).mut_subcommands(|command| {
            if !R::has_subcommand(command.get_name()) {
                return command;
            }
            let about = command.get_about().cloned().unwrap_or_default();
            let arguments = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            let examples: Vec<_> = arguments.lines().map(P::example).collect();
            P::augment_args(command).about(about).after_help(format!("Example:\n  {}", examples.join("\n  ")))
        })
    }

    fn augment_subcommands_for_update(program: clap::Command) -> clap::Command {
        Self::augment_subcommands(program)
    }

    fn has_subcommand(name: &str) -> bool {
        R::has_subcommand(name)
    }
}
