use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};

use anyhow::Context;
use duebridge_config::{from_value, parse_document};
use duebridge_sandbox::{Sandbox, Server, Settings, Shape, Utility, real_today};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::exit::{Failure, Outcome};

const EXAMPLE: &str = "Example:
  duebridge sandbox --write-config play &
  duebridge run --config play/config.json --secrets play/secrets --data play/data
  curl -X POST http://127.0.0.1:8470/sandbox/advance";

/// Serve a simulated SAP FI-CA system and Loader, until interrupted
#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub(crate) struct Args {
    /// Address to listen on; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8470")]
    listen: SocketAddr,
    /// About how many document items SAP starts with
    #[arg(long, value_name = "N", default_value_t = 2_000, value_parser = clap::value_parser!(u32).range(..=20_000_000))]
    items: u32,
    /// The same seed gives the same utility
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// The utility's company codes
    #[arg(long, value_name = "CODES", value_delimiter = ',', default_value = "1000,2000,3000", value_parser = company_code)]
    company_codes: Vec<String>,
    /// For benchmarks: exactly --items open invoices, and a Loader that sums rows without keeping them
    #[arg(long)]
    flat: bool,
    /// JSON or TOML that sets authentication, page caps, renamed fields, the Loader's envelope and more
    #[arg(long, value_name = "FILE")]
    settings: Option<PathBuf>,
    /// Write config.json and a secrets folder for `duebridge run` into this folder
    #[arg(long, value_name = "DIR")]
    write_config: Option<PathBuf>,
    /// Print the addresses and secrets as one line of JSON
    #[arg(long)]
    json: bool,
}

fn company_code(code: &str) -> Result<String, &'static str> {
    let fits = (1..=4).contains(&code.len()) && code.bytes().all(|byte| byte.is_ascii_alphanumeric());
    fits.then(|| code.to_owned()).ok_or("a company code has one to four letters or digits")
}

pub(crate) fn run(args: Args) -> Outcome {
    // Whatever can be wrong with the command line shows before a large utility is built.
    let mut sandbox = Sandbox::new(Utility::empty(real_today()));
    if let Some(file) = &args.settings {
        configure(&mut sandbox, file).with_context(|| file.display().to_string()).map_err(Failure::usage)?;
    }
    if let Some(folder) = &args.write_config {
        check_ours(folder)?;
    }
    let listener = TcpListener::bind(args.listen).map_err(|error| {
        Failure::failed(format!(
            "cannot listen on {}: {error}. Choose another address with --listen",
            args.listen
        ))
    })?;

    let shape = Shape {
        seed: args.seed,
        start: real_today(),
        items: args.items as usize,
        company_codes: args.company_codes,
    };
    sandbox.utility = if args.flat { Utility::flat(&shape) } else { Utility::realistic(&shape) };
    sandbox.loader.options.keep_rows &= !args.flat;
    sandbox.follows_clock = true;

    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    let server = Server::start_on(listener, sandbox)?;
    if let Some(folder) = &args.write_config {
        server
            .write_config(folder)
            .with_context(|| format!("cannot write the configuration to {}", folder.display()))?;
    }
    announce(&server, args.write_config.as_deref(), args.json);
    signals.forever().next();
    Ok(())
}

fn configure(sandbox: &mut Sandbox, file: &Path) -> anyhow::Result<()> {
    let settings: Settings = from_value(parse_document(&std::fs::read(file)?)?)?;
    sandbox.configure(settings).map_err(anyhow::Error::msg)
}

/// A slip of the hand must not replace a real system's configuration or secrets.
fn check_ours(folder: &Path) -> Outcome {
    for name in ["config.json", "secrets/sap", "secrets/loader"] {
        let path = folder.join(name);
        let Ok(bytes) = std::fs::read(&path) else { continue };
        let ours = parse_document(&bytes).is_ok_and(|json| {
            let text = json.to_string();
            json["id"] == "sandbox" || Sandbox::secret_values().iter().any(|secret| text.contains(secret))
        });
        if !ours {
            let path = path.display();
            return Err(Failure::usage(format!(
                "{path} is not the sandbox's. Give --write-config another folder"
            )));
        }
    }
    Ok(())
}

fn announce(server: &Server, folder: Option<&Path>, json: bool) {
    let (sap, loader, admin) =
        (server.sap_url(), server.loader_url(), format!("{}/sandbox", server.origin()));
    if json {
        let secrets = serde_json::json!({"sap": server.sap_secret(), "loader": server.loader_secret()});
        outln!("{}", serde_json::json!({"sap": sap, "loader": loader, "admin": admin, "secrets": secrets}));
        return;
    }
    outln!("SAP     {sap}  ({} document items)", server.lock().utility.item_rows());
    outln!("Loader  {loader}");
    outln!("Admin   {admin}\n");
    match folder.map(Path::display) {
        Some(folder) => outln!(
            "Deliver   duebridge run --config {folder}/config.json --secrets {folder}/secrets --data {folder}/data"
        ),
        None => {
            outln!("Start with --write-config DIR to get a configuration and secrets for `duebridge run`.")
        }
    }
    outln!("Next day  curl -X POST {admin}/advance");
    outln!("Compare   curl {admin}/diff");
}
