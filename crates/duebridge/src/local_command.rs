//! One of the operator's commands on this machine's folders, whether a person or the agent gives it.

use std::sync::Arc;

use duebridge_clock::Clock;
use duebridge_collector::operator::{self, Dependencies, EraseRequest, Request, Response};
use duebridge_collector::{Host, RunError, has_refused_logons};
use duebridge_config::DesiredState;
use duebridge_engine::store::Store;
use duebridge_storage::SqliteStore;
use tempfile::TempDir;

use crate::handler::{self, Folders};

pub(crate) struct LocalCommand<'a> {
    pub host: Host,
    folders: &'a Folders,
    /// Where a preview keeps what a run would write. On disk, so that one of any size fits the memory.
    scratch: Option<(Arc<dyn Store>, TempDir)>,
}

impl<'a> LocalCommand<'a> {
    /// Opens the state for writing only if the request needs that.
    pub(crate) fn open(
        folders: &'a Folders,
        config: DesiredState,
        clock: Arc<dyn Clock>,
        request: &Request,
    ) -> Result<Self, RunError> {
        let (database, namespace) = (folders.database.as_deref(), handler::namespace(&config));
        let mut storage = duebridge_storage::open_read_only(&folders.data, database, &namespace)?;
        if request.writes() || (matches!(request, Request::Check) && has_refused_logons(&*storage.store)) {
            storage = duebridge_storage::open(&folders.data, database, &namespace)?;
        }
        let scratch = matches!(request, Request::Preview(_)).then(scratch_store).transpose()?;
        Ok(Self { host: handler::host(config, storage, clock), folders, scratch })
    }

    pub(crate) fn perform(
        &self,
        request: &Request,
        prepare: impl FnOnce(&mut Host),
    ) -> Result<Response, RunError> {
        let loader = |host: &Host, secret| {
            duebridge_targets::delivery(&host.config.delivery, &host.config.retry, secret, host.clock.clone())
                .map(|(_, target)| target)
        };
        let (secrets, scratch) =
            (self.folders.secrets(), self.scratch.as_ref().map(|(store, _)| store.clone()));
        let mut host = self.host.clone();
        prepare(&mut host);
        operator::perform(
            &host,
            request,
            &Dependencies { secrets: &secrets, loader: &loader, scratch, deadline: None },
        )
    }

    /// After an erasure, clears the unused parts of the state's file.
    pub(crate) fn finish(self, request: &Request) -> Result<(), RunError> {
        let has_erased = matches!(request, Request::Erase(EraseRequest { undo: false, dry_run: false, .. }));
        if !has_erased || self.folders.database.is_some() {
            return Ok(());
        }
        SqliteStore::open(&self.folders.data).and_then(|store| store.scrub()).map_err(|error| {
            RunError::Failed(format!(
                "unused parts of the state's file may still hold their data: {error}. Give the command again"
            ))
        })
    }
}

fn scratch_store() -> Result<(Arc<dyn Store>, TempDir), RunError> {
    let folder = tempfile::Builder::new().prefix("duebridge-preview-").tempdir().map_err(|error| {
        RunError::Failed(format!("cannot make a temporary folder: {error}. Set TMPDIR to one with room"))
    })?;
    Ok((Arc::new(SqliteStore::open(&folder.path().join("state"))?), folder))
}
