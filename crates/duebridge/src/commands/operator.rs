//! The operator's commands on this machine's folders.

use std::sync::Arc;

use duebridge_clock::SystemClock;
use duebridge_collector::Host;
use duebridge_collector::operator::{
    self, EraseRequest, Means, PreviewRequest, RefreshRequest, RejectsRequest, Request, ResendRequest,
    StatusRequest,
};
use duebridge_engine::store::Store;
use duebridge_storage::SqliteStore;
use tempfile::TempDir;

use crate::exit::{Failure, Outcome};
use crate::handler::{self, HandlerArgs, failure};
use crate::output::Stdout;
use crate::progress::show_progress;
use crate::stop::stop_on_signals;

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

impl Command {
    fn into_request(self) -> (HandlerArgs, Request) {
        match self {
            Self::Check(handler) => (handler, Request::Check),
            Self::Preview(args) => (args.handler, Request::Preview(args.request)),
            Self::Status(args) => (args.handler, Request::Status(args.request)),
            Self::Rejects(args) => (args.handler, Request::Rejects(args.request)),
            Self::Refresh(args) => (args.handler, Request::Refresh(args.request)),
            Self::Resend(args) => (args.handler, Request::Resend(args.request)),
            Self::Erase(args) => (args.handler, Request::Erase(args.request)),
        }
    }
}

pub(crate) fn run(command: Command) -> Outcome {
    let (args, request) = command.into_request();
    if args.json && matches!(request, Request::Rejects(RejectsRequest { csv: true, .. })) {
        return Err(Failure::usage("give either --json or --csv"));
    }
    let ((config, variant_file), folders) = (args.read()?, &args.folders);
    let open = if request.writes() { duebridge_storage::open } else { duebridge_storage::open_read_only };
    let storage = open(&folders.data, folders.database.as_deref(), &handler::namespace(&config))?;
    let mut host = handler::host(config, storage, Arc::new(SystemClock));
    host.variant_file = variant_file;

    let is_preview = matches!(request, Request::Preview(_));
    let (_folder, scratch) = is_preview.then(scratch_store).transpose()?.unzip();
    if is_preview {
        // The folder holds debtors' details, so Ctrl-C must leave the time to remove it.
        stop_on_signals(&host.stop)?;
    }
    let loader = |host: &Host, secret| {
        duebridge_targets::delivery(&host.config.delivery, &host.config.retry, secret, host.clock.clone())
            .map(|(_, target)| target)
    };
    let means = Means { secrets: &folders.secrets(), loader: &loader, scratch, deadline: None };
    let status = operator::present(&request, args.json, &mut Stdout, &mut |request| {
        let mut host = host.clone();
        if is_preview {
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

/// Where a preview keeps what a run would write. On disk, so that one of any size fits the memory.
fn scratch_store() -> Outcome<(TempDir, Arc<dyn Store>)> {
    let folder = tempfile::Builder::new().prefix("duebridge-preview-").tempdir().map_err(|error| {
        Failure::failed(format!("cannot make a temporary folder: {error}. Set TMPDIR to one with room"))
    })?;
    let store = SqliteStore::open(&folder.path().join("state"))?;
    Ok((folder, Arc::new(store)))
}
