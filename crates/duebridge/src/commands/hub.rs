use std::path::PathBuf;

use duebridge_hub::Hub;

use crate::exit::{Failure, Outcome};

/// Run the hub, which takes IDocs and files over HTTP and publishes them
#[derive(clap::Args)]
#[command(after_help = "Example:\n  duebridge hub --config hub.toml --data ./hub --secrets ./secrets")]
pub(crate) struct Args {
    /// The settings file: model, pools, feeds and targets
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// The address and port to serve plain HTTP on
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8090")]
    listen: String,
    /// The folder for the state, and for bodies on their way in
    #[arg(long, value_name = "DIR", required_unless_present = "database")]
    data: Option<PathBuf>,
    /// The folder with a file for each secret [default: the environment]
    #[arg(long, value_name = "DIR")]
    secrets: Option<PathBuf>,
    /// Keep the state in PostgreSQL, which several hubs can share: postgres://user@host/name
    #[arg(long, value_name = "URL", env = "DUEBRIDGE_HUB_DATABASE", hide_env_values = true)]
    database: Option<String>,
    /// Say what a changed `url` of a target means
    #[arg(long, value_enum)]
    moved: Option<duebridge_collector::Moved>,
}

pub(crate) fn run(args: Args) -> Outcome {
    let mut builder = Hub::builder(args.config, args.data.unwrap_or_else(std::env::temp_dir));
    if let Some(folder) = args.secrets {
        builder = builder.secrets(folder);
    }
    if let Some(url) = args.database {
        builder = builder.database(url);
    }
    if let Some(moved) = args.moved {
        builder = builder.moved(moved.into());
    }
    let hub = builder.start(&args.listen).map_err(|error| {
        if error.is_configuration() { Failure::usage(error) } else { Failure::failed(error) }
    })?;
    let url = hub.url();
    Ok(hub.announce_and_run(|| outln!("listening on {url}"))?)
}
