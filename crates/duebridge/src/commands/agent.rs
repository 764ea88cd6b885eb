use std::sync::Arc;
use std::sync::atomic::Ordering;

use duebridge_clock::SystemClock;
use duebridge_collector::{Ending, RunError};
use duebridge_config::{check_http_url, check_id};
use duebridge_control_api::RequestKind;
use duebridge_secrets::TokenSecret;

use crate::agent::{Agent, Options};
use crate::exit::{Failure, Outcome};
use crate::handler::Folders;
use crate::stop::{sleep_unless_stopped, stop_on_signals};

const TOKEN_VARIABLE: &str = "DUEBRIDGE_PIPELINE_TOKEN";

/// Run a data handler on its schedule, as the control plane describes it
#[derive(clap::Args)]
#[command(after_help = "The pipeline's token is read from DUEBRIDGE_PIPELINE_TOKEN.\n\nExample:\n  \
    duebridge agent --control-plane https://control.example.com --handler musterstadt-prod \\\n    \
    --data ./data --secrets ./secrets")]
pub(crate) struct Args {
    /// The control plane's address
    #[arg(long, value_name = "URL")]
    control_plane: String,
    /// The data handler's id
    #[arg(long, value_name = "ID")]
    handler: String,
    #[command(flatten)]
    folders: Folders,
    /// How often to look for changes, pauses, requests and due runs
    #[arg(long, value_name = "SECONDS", default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..=600))]
    poll_seconds: u32,
    /// Accept an http:// control plane that is not on this machine
    #[arg(long)]
    allow_http: bool,
    /// Also take these requests from the control plane: erase, allow_mass_removal, confirm_move
    #[arg(long, value_name = "KINDS", env = "DUEBRIDGE_ALLOW_REQUESTS", value_delimiter = ',')]
    allow_requests: Vec<String>,
}

/// An empty entry, as from a variable that is set to nothing, allows nothing.
fn kinds(names: &[String]) -> Outcome<Vec<RequestKind>> {
    let kind = |name: &str| {
        duebridge_config::from_value(name.into())
            .map_err(|invalid| Failure::usage(format!("--allow-requests {invalid}")))
    };
    names.iter().map(|name| name.trim()).filter(|name| !name.is_empty()).map(kind).collect()
}

pub(crate) fn run(args: Args) -> Outcome {
    check_http_url(&args.control_plane, args.allow_http)
        .map_err(|why| Failure::usage(format!("--control-plane {why}")))?;
    check_id(&args.handler).map_err(|why| Failure::usage(format!("--handler {why}")))?;
    let Args { control_plane: url, handler, folders, poll_seconds, allow_requests, .. } = args;
    let options = Options { url, handler, folders, poll_seconds, allowed: kinds(&allow_requests)? };
    let mut agent = Agent::new(options, token()?, Arc::new(SystemClock))?;
    let stop = agent.stop();
    stop_on_signals(&stop)?;
    while !stop.load(Ordering::Relaxed) {
        if let Some(report) = agent.look(&|_| {})? {
            let run = report.manifests.first().map(|manifest| manifest.run_id.as_str());
            let stored: u64 = report.manifests.iter().map(|manifest| manifest.stored).sum();
            match &report.ending {
                Ending::Delivered => tracing::info!(run, stored, "delivered"),
                Ending::Paused => tracing::info!(run, "paused"),
                Ending::Failed(RunError::Busy) => tracing::info!("the state is in use; the run waits"),
                Ending::Failed(error) => tracing::error!(run, "{error}"),
            }
        }
        sleep_unless_stopped(&stop, agent.rest());
    }
    Ok(())
}

fn token() -> Outcome<TokenSecret> {
    let value = std::env::var(TOKEN_VARIABLE).map_err(|_| {
        Failure::usage(format!(
            "{TOKEN_VARIABLE} is not set; `duebridge token create --role pipeline --handler ID` makes one"
        ))
    })?;
    TokenSecret::bare_or_json(TOKEN_VARIABLE, &value).map_err(Failure::usage)
}
