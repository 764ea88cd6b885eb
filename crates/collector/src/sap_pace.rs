//! Carries SAP's halved page sizes and the attempts made so far from one step of a run to the next, which is another
//! process. A new run starts afresh.

use duebridge_engine::Error;
use duebridge_engine::store::{Lease, WriteBatch};
use duebridge_source_odata::{Client, Pace};
use serde::{Deserialize, Serialize};

use crate::Host;

const SPACE: &str = "collector";
const KEY: &str = "pace";

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct SapPace {
    run_id: String,
    pace: Pace,
}

impl SapPace {
    pub(crate) fn recall(host: &Host, run_id: &str) -> Result<Self, Error> {
        let mut known = Self { run_id: run_id.to_owned(), pace: Pace::default() };
        if let Some(sap) = limited_client(host)
            && let Some(bytes) = host.store.get(SPACE, KEY)?
        {
            let stored: Self = serde_json::from_slice(&bytes)?;
            if stored.run_id == run_id {
                known = stored;
                sap.set_pace(known.pace.clone());
            }
        }
        Ok(known)
    }

    pub(crate) fn remember(&mut self, host: &Host, lease: &Lease) -> Result<(), Error> {
        if let Some(pace) = limited_client(host).map(Client::pace).filter(|pace| *pace != self.pace) {
            self.pace = pace;
            let mut writes = WriteBatch::default();
            writes.then(SPACE).put(KEY, &serde_json::to_vec(self)?);
            host.store.write(Some(lease), &writes)?;
        }
        Ok(())
    }
}

/// A host whose time has no limit keeps one client for the whole run.
fn limited_client(host: &Host) -> Option<&Client> {
    host.sap.as_deref().filter(|_| host.clock.time_left().is_some())
}
