use std::path::PathBuf;

use crate::demo::{self, Stage};
use crate::exit::Outcome;

/// See it all work on this machine, against a simulated SAP and Loader
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  duebridge demo\n  duebridge demo --once")]
pub(crate) struct Args {
    /// Show four runs and exit, instead of staying up with the console
    #[arg(long)]
    once: bool,
    /// Keep the demo's state here, replacing an earlier demo's [default: a temporary folder]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// The console's address [default: a free port on this machine]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// How many line items the simulated utility has
    #[arg(long, value_name = "N", default_value_t = 3000, value_parser = clap::value_parser!(u32).range(10..=10_000_000))]
    items: u32,
}

pub(crate) fn run(args: Args) -> Outcome {
    let days = if args.once { demo::story::DAYS } else { demo::fleet::DAYS };
    let stage = Stage::set(args.data, args.listen.as_deref().unwrap_or("127.0.0.1:0"), days)?;
    if args.once {
        demo::story::tell(&stage, args.items as usize)
    } else {
        demo::fleet::show(&stage, args.items as usize)
    }
}
