//! The operator's commands. Requests and responses go through JSON, as they do to and from a Lambda.

mod check;
mod erase;
mod history;
mod looking;
mod preview;
mod repairing;
mod sap_files;
mod steps;

use duebridge_collector::operator::{Dependencies, Request, perform, present};
use duebridge_collector::{Host, RunError};
use duebridge_engine::store::{Archive, MemoryStore, Record, Store};
use duebridge_secrets::{SecretError, SecretSource, SecretString};
use serde_json::{Value, json};
use std::sync::Arc;

use crate::world::World;

struct NoSecrets;

impl SecretSource for NoSecrets {
    fn get(&self, name: &str) -> Result<SecretString, SecretError> {
        Err(SecretError::new(name, "is not there"))
    }
}

/// The exit status and the output.
pub fn give(host: &Host, request: Value, json: bool) -> Result<(u8, String), RunError> {
    let dependencies =
        Dependencies { secrets: &NoSecrets, loader: &|_, _| unreachable!(), scratch: None, deadline: None };
    let (request, mut out): (Request, _) = (serde_json::from_value(request).unwrap(), Vec::new());
    let status = present(&request, json, &mut out, &mut |request| {
        let request = serde_json::from_value(json!(request)).unwrap();
        Ok(serde_json::from_value(json!(perform(host, &request, &dependencies)?)).unwrap())
    })?;
    Ok((status, String::from_utf8(out).unwrap()))
}

impl World {
    /// A command that must succeed, as `--json` shows it.
    #[track_caller]
    pub fn ask(&self, request: Value) -> Value {
        let (status, out) = give(&self.host(), request, true).unwrap();
        assert_eq!(status, 0, "{out}");
        serde_json::from_str(&out).unwrap()
    }

    #[track_caller]
    pub fn text(&self, request: Value) -> (u8, String) {
        give(&self.host(), request, false).unwrap()
    }

    #[track_caller]
    fn refusal(&self, request: Value) -> RunError {
        give(&self.host(), request, false).unwrap_err()
    }

    /// Puts the world on a store whose spaces can be listed.
    pub fn watched(&mut self) -> Arc<MemoryStore> {
        let store = Arc::new(MemoryStore::with_clock(self.clock.clone()));
        self.store = store.clone();
        store
    }

    /// All that is stored, archived or has been sent.
    fn everything(&self, store: &MemoryStore) -> (Vec<Vec<Record>>, Vec<String>, usize) {
        let records =
            store.spaces().iter().map(|space| store.scan(space, "", None, 1 << 20).unwrap()).collect();
        let blobs = [self.raw.list("raw/", None, 1 << 20), self.outbox.list("outbox/", None, 1 << 20)];
        (records, blobs.map(Result::unwrap).concat(), self.sandbox().loader.batches().len())
    }
}

/// One count of each object in a result.
pub fn column(result: &Value, name: &str) -> Vec<u64> {
    result["objects"].as_array().unwrap().iter().map(|object| object[name].as_u64().unwrap()).collect()
}

pub fn about(command: &str, debtor: impl ToString) -> Value {
    json!({"command": command, "debtor": debtor.to_string()})
}
