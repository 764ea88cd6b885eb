//! The operator's commands on this machine's folders.

use std::sync::Arc;

use duebridge_clock::SystemClock;
use duebridge_collector::operator::{self, Dependencies, EraseRequest, Program, RejectsRequest, Request};
use duebridge_collector::{Host, has_refused_logons};
use duebridge_engine::store::Store;
use duebridge_storage::SqliteStore;
use tempfile::TempDir;

use crate::exit::{Failure, Outcome};
use crate::handler::{self, HandlerArgs, failure};
use crate::output::Stdout;
use crate::progress::show_progress;
use crate::stop::stop_on_signals;

pub(crate) type Command = operator::Command<Request, HandlerArgs>;

impl Program for HandlerArgs {
    fn example(arguments: &str) -> String {
        format!("duebridge {arguments} --config handler.toml --data ./data --secrets ./secrets")
    }
}

pub(crate) fn run(Command { request, flags: args }: Command) -> Outcome {
    if args.json && matches!(request, Request::Rejects(RejectsRequest { csv: true, .. })) {
        return Err(Failure::usage("give either --json or --csv"));
    }
    let ((config, variant_file), folders) = (args.read()?, &args.folders);
    let (database, namespace) = (folders.database.as_deref(), handler::namespace(&config));
    let mut storage = duebridge_storage::open_read_only(&folders.data, database, &namespace)?;
    if request.writes() || (matches!(request, Request::Check) && has_refused_logons(&*storage.store)) {
        storage = duebridge_storage::open(&folders.data, database, &namespace)?;
    }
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
    let dependencies = Dependencies { secrets: &folders.secrets(), loader: &loader, scratch, deadline: None };
    let status = operator::present(&request, args.json, &mut Stdout, &mut |request| {
        let mut host = host.clone();
        if is_preview {
            show_progress(&mut host);
        }
        operator::perform(&host, request, &dependencies)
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
