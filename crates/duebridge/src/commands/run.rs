use std::sync::Arc;

use duebridge_collector::{Ending, Flags, RunError, RunReport, RunRequest};
use duebridge_ports::{Clock, SystemClock};
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::exit::Outcome;
use crate::handler::{HandlerArgs, failure};
use crate::progress::show_progress;
use crate::run_table::run_table;

/// Do one run: read what changed in SAP, and deliver it
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  duebridge run --config handler.toml --data ./data --secrets ./secrets\n\n\
    Exit codes: 0 delivered or paused, 1 failed, 2 bad usage or configuration, 3 another run holds the state."
)]
pub(crate) struct Args {
    #[command(flatten)]
    handler: HandlerArgs,
    #[command(flatten)]
    flags: Flags,
}

pub(crate) fn run(args: Args) -> Outcome {
    let report = attempt(&args);
    let manifests = report.as_ref().map_or(&[][..], |report| &report.manifests);
    if args.handler.json {
        outln!("{}", serde_json::to_string_pretty(manifests)?);
    } else if !manifests.is_empty()
        && !matches!(&report, Ok(RunReport { ending: Ending::Failed(RunError::Config(_)), .. }))
    {
        outln!("{}", run_table(manifests).trim_end());
    }
    match report?.ending {
        Ending::Delivered => {}
        Ending::Paused => {
            errln!("the data handler is paused; an employee can resume it in the control plane")
        }
        Ending::Failed(error) => return Err(failure(error)),
    }
    Ok(())
}

fn attempt(Args { handler, flags }: &Args) -> Outcome<RunReport> {
    let (config, variant_file) = handler.read()?;
    let mut host = handler.folders.open(config, Arc::new(SystemClock)).map_err(failure)?;
    host.variant_file = variant_file;
    let request = RunRequest::new(SystemClock.now(), flags.clone());
    if let Err(error) = handler.folders.connect(&mut host) {
        let manifests = duebridge_collector::fail(&host, &request, &error.to_string());
        return Ok(RunReport { ending: Ending::Failed(error), manifests });
    }
    for signal in [SIGINT, SIGTERM] {
        // The first ends the run after its current unit, and a second at once. Neither loses anything.
        signal_hook::flag::register_conditional_default(signal, host.stop.clone())?;
        signal_hook::flag::register(signal, host.stop.clone())?;
    }
    show_progress(&mut host);
    Ok(duebridge_collector::run(&host, &request))
}
