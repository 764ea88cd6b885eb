//! What SAP wrote into its last error reply. That may name a debtor, so it is kept in the state, and in no log.

use duebridge_engine::Error;
use duebridge_engine::store::{Store, WriteBatch};

const SPACE: &str = "collector";
const KEY: &str = "sap-words";

pub(crate) fn keep(run_id: &str, words: &str) -> Result<WriteBatch, Error> {
    let mut writes = WriteBatch::default();
    writes.then(SPACE).put(KEY, &serde_json::to_vec(&(run_id, words))?);
    Ok(writes)
}

pub(crate) fn of_run(store: &dyn Store, run_id: &str) -> Result<Option<String>, Error> {
    let kept: Option<(String, String)> =
        store.get(SPACE, KEY)?.map(|it| serde_json::from_slice(&it)).transpose()?;
    Ok(kept.filter(|(run, _)| run == run_id).map(|(_, words)| words))
}

pub(crate) fn forget() -> WriteBatch {
    let mut writes = WriteBatch::default();
    writes.then(SPACE).delete(KEY);
    writes
}
