use std::sync::Arc;

use duebridge_clock::{Clock, SystemClock};
use duebridge_collector::{Ending, Flags, RunError, RunReport, RunRequest, run_table};

use crate::exit::Outcome;
use crate::handler::{HandlerArgs, failure};
use crate::progress::show_progress;
use crate::stop::stop_on_signals;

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
    let (config, variant_file) = handler.read(handler.document()?)?;
    let (request, stop) = (RunRequest::new(SystemClock.now(), flags.clone()), Arc::default());
    stop_on_signals(&stop)?;
    Ok(handler.folders.run(config, Arc::new(SystemClock), &request, |host| {
        (host.variant_file, host.stop) = (variant_file, stop);
        show_progress(host);
    }))
}
