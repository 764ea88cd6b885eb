use std::path::PathBuf;

use duebridge_control::{App, ControlPlane, Error, Settings, Webhook};

use crate::exit::{Failure, Outcome};

const SECRET_VARIABLE: &str = "DUEBRIDGE_WEBHOOK_SECRET";

/// Run the control plane: its API and its console
#[derive(clap::Args)]
#[command(after_help = "Example:\n  duebridge serve --listen 127.0.0.1:8080 --data ./control")]
pub(crate) struct Args {
    /// The address and port to serve plain HTTP on
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    listen: String,
    #[command(flatten)]
    place: Place,
    /// The address at which collectors reach this server [default: each request's own]
    #[arg(long, value_name = "URL", env = "DUEBRIDGE_PUBLIC_URL")]
    public_url: Option<String>,
    /// Where to announce changes of status, findings and desired state
    #[arg(long, value_name = "URL", env = "DUEBRIDGE_WEBHOOK_URL", hide_env_values = true)]
    webhook_url: Option<String>,
    /// The file with the secret that signs them [default: the value of DUEBRIDGE_WEBHOOK_SECRET]
    #[arg(long, value_name = "FILE", requires = "webhook_url")]
    webhook_secret_file: Option<PathBuf>,
}

/// Where the control plane's tables are.
#[derive(clap::Args)]
pub(super) struct Place {
    /// The folder of the control plane's database
    #[arg(long, value_name = "DIR", required_unless_present = "database")]
    data: Option<PathBuf>,
    /// Keep the tables in PostgreSQL instead: postgres://user@host/name
    #[arg(long, value_name = "URL", env = "DUEBRIDGE_CONTROL_DATABASE", hide_env_values = true)]
    database: Option<String>,
}

impl Place {
    pub(super) fn settings(self) -> Settings {
        Settings { database: self.database, ..Settings::new(self.data.unwrap_or_default()) }
    }
}

pub(super) fn failure(error: Error) -> Failure {
    if matches!(error, Error::Invalid(_)) { Failure::usage(error) } else { Failure::failed(error) }
}

pub(crate) fn run(args: Args) -> Outcome {
    let webhook = args.webhook_url.map(|url| webhook(&url, args.webhook_secret_file)).transpose()?;
    let app = App::open(Settings { public_url: args.public_url, webhook, ..args.place.settings() })
        .map_err(failure)?;
    let server = ControlPlane::start(app, &args.listen)?;
    let url = server.url();
    Ok(server.announce_and_run(|| outln!("listening on {url}"))?)
}

fn webhook(url: &str, secret_file: Option<PathBuf>) -> Outcome<Webhook> {
    let secret = match secret_file {
        Some(file) => duebridge_text::read_file(&file)
            .map_err(|error| format!("cannot read --webhook-secret-file {}: {error}", file.display())),
        None => std::env::var(SECRET_VARIABLE).map_err(|_| {
            format!("a webhook is signed: set {SECRET_VARIABLE}, or give --webhook-secret-file")
        }),
    };
    Webhook::new(url, &secret.map_err(Failure::usage)?).map_err(Failure::usage)
}
