//! Remembers from run to run how often SAP has refused the password, so that a schedule cannot lock the user.

use duebridge_engine::Error;
use duebridge_engine::store::{Store, WriteBatch};
use duebridge_source_odata::Client;
use serde::{Deserialize, Serialize};

use crate::state::State;

const SPACE: &str = "collector";
const KEY: &str = "logon";

#[derive(PartialEq, Serialize, Deserialize)]
struct Refusals {
    password_mark: u16,
    count: u32,
}

fn stored(store: &dyn Store) -> Result<Option<Refusals>, Error> {
    Ok(store.get(SPACE, KEY)?.map(|bytes| serde_json::from_slice(&bytes)).transpose()?)
}

/// Whether a `check` that passes has something to clear.
pub fn has_refused_logons(store: &dyn Store) -> bool {
    matches!(stored(store), Ok(Some(_)))
}

/// Whether SAP has turned the last run away at the logon, so that trying again only brings the user closer to a lock.
pub fn last_run_was_refused(store: &dyn Store) -> bool {
    State::load(store).is_ok_and(|state| state.run.is_some_and(|run| run.logon_failure.is_some()))
}

pub(crate) fn recall(store: &dyn Store, sap: &Client) -> Result<(), Error> {
    if let Some(refusals) = stored(store)?.filter(|it| Some(it.password_mark) == sap.password_mark()) {
        sap.set_failed_logons(refusals.count);
    }
    Ok(())
}

pub(crate) fn remember(store: &dyn Store, sap: &Client) -> Result<(), Error> {
    let refusals =
        sap.password_mark().map(|password_mark| Refusals { password_mark, count: sap.failed_logons() });
    let refusals = refusals.filter(|it| it.count > 0);
    if stored(store)? != refusals {
        let mut writes = WriteBatch::default();
        match refusals {
            Some(refusals) => writes.then(SPACE).put(KEY, &serde_json::to_vec(&refusals)?),
            None => writes.then(SPACE).delete(KEY),
        }
        store.write(None, &writes)?;
    }
    Ok(())
}
