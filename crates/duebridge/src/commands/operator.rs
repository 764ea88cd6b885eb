//! The operator's commands on this machine's folders.

use std::sync::Arc;

use duebridge_adapters::SqliteStore;
use duebridge_collector::operator::{
    self, EraseRequest, Means, PreviewRequest, RefreshRequest, RejectsRequest, Request, ResendRequest,
    StatusRequest,
};
use duebridge_ports::{Store, SystemClock};
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::exit::{Failure, Outcome};
use crate::handler::{self, HandlerArgs, failure};
use crate::output::Stdout;
use crate::progress::show_progress;

macro_rules! examples {
    ($($command:literal),+) => {
        concat!("Example:", $("\n  duebridge ", $command, " --config handler.toml --data ./data --secrets ./secrets"),+)
    };
}

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Try the secrets, SAP's services against the variant, and the Loader
    #[command(after_help = examples!("check"))]
    Check(HandlerArgs),
    /// Show what a run would send, with totals to sign off; send and store nothing
    #[command(after_help = examples!("preview", "preview --run 20260302T050000Z-1a2b3c4d"))]
    Preview(Args<PreviewRequest>),
    /// Show the watermark, the last runs and what waits; or one row and its pages
    #[command(after_help = examples!("status", "status open_items 4711-0-1"))]
    Status(Args<StatusRequest>),
    /// List every rejected, unmappable or held row with its reason
    #[command(after_help = examples!("rejects --csv"))]
    Rejects(Args<RejectsRequest>),
    /// Read one debtor and all that is theirs from SAP now, and send the differences
    #[command(after_help = examples!("refresh --debtor 1000042"))]
    Refresh(Args<RefreshRequest>),
    /// Have the next run send rows again, as after a restore on either side
    #[command(after_help = examples!("resend", "resend open_items 4711-0-1"))]
    Resend(Args<ResendRequest>),
    /// Delete a debtor at the Loader and in the state, and keep them from coming back
    #[command(after_help = examples!("erase --debtor 1000042"))]
    Erase(Args<EraseRequest>),
}

#[derive(clap::Args)]
pub(crate) struct Args<R: clap::Args> {
    #[command(flatten)]
    handler: HandlerArgs,
    #[command(flatten)]
    request: R,
}

pub(crate) fn run(command: Command) -> Outcome {
    let (args, request) = match command {
        Command::Check(handler) => (handler, Request::Check),
        Command::Preview(args) => (args.handler, Request::Preview(args.request)),
        Command::Status(args) => (args.handler, Request::Status(args.request)),
        Command::Rejects(args) if args.handler.json && args.request.csv => {
            return Err(Failure::usage("give either --json or --csv"));
        }
        Command::Rejects(args) => (args.handler, Request::Rejects(args.request)),
        Command::Refresh(args) => (args.handler, Request::Refresh(args.request)),
        Command::Resend(args) => (args.handler, Request::Resend(args.request)),
        Command::Erase(args) => (args.handler, Request::Erase(args.request)),
    };
    let ((config, variant_file), folders) = (args.read()?, &args.folders);
    let open = if request.writes() { duebridge_adapters::open } else { duebridge_adapters::open_read_only };
    let storage = open(&folders.data, folders.database.as_deref(), &handler::namespace(&config))?;
    let mut host = handler::host(config, storage, Arc::new(SystemClock));
    host.variant_file = variant_file;

    let (mut folder, mut scratch) = (None, None::<Arc<dyn Store>>);
    if matches!(request, Request::Preview(_)) {
        let made = tempfile::Builder::new().prefix("duebridge-preview-").tempdir().map_err(|error| {
            Failure::failed(format!("cannot make a temporary folder: {error}. Set TMPDIR to one with room"))
        })?;
        scratch = Some(Arc::new(SqliteStore::open(&folder.insert(made).path().join("state"))?));
        // The folder holds debtors' details, so Ctrl-C must leave the time to remove it.
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register_conditional_default(signal, host.stop.clone())?;
            signal_hook::flag::register(signal, host.stop.clone())?;
        }
    }
    let mut retry = host.config.retry;
    if matches!(request, Request::Check) {
        retry.attempts = retry.attempts.min(2);
    }
    let loader = |secret| {
        duebridge_adapters::delivery(&host.config.delivery, &retry, secret, host.clock.clone())
            .map(|(_, target)| target)
    };
    let means = Means { secrets: &folders.secrets(), loader: &loader, scratch, deadline: None };
    let status = operator::present(&request, args.json, &mut Stdout, &mut |request| {
        let mut host = host.clone();
        if matches!(request, Request::Preview(_)) {
            show_progress(&mut host);
        }
        operator::perform(&host, request, &means)
    });
    let status = status.map_err(failure)?;
    if matches!(request, Request::Erase(EraseRequest { undo: false, .. })) && folders.database.is_none() {
        SqliteStore::open(&folders.data).and_then(|store| store.scrub()).map_err(|error| {
            Failure::failed(format!(
                "unused parts of the state's file may still hold their data: {error}. Give the command again"
            ))
        })?;
    }
    match status {
        0 => Ok(()),
        _ => Err(Failure::failed("")),
    }
}
