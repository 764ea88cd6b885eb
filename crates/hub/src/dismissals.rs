//! Which set-aside raw items still need somebody's attention.

use crate::error::Result;
use crate::history::{self, History};
use crate::load::Load;
use crate::records::Keyspace;
use crate::set_aside::SetAside;

/// This counter holds the newest load whose set-aside raw items have been dismissed.
const DISMISSED: &str = "dismissed";
const COUNTED_LOADS: usize = 1000;

#[derive(Clone)]
pub(crate) struct Dismissals {
    pub history: History,
}

impl Dismissals {
    pub(crate) fn up_to(&self) -> Result<u64> {
        Ok(self.history.records.get(Keyspace::Counters, DISMISSED)?.unwrap_or_default())
    }

    /// No load can be dismissed before it has come. With 0, none is dismissed.
    pub(crate) fn dismiss(&self, load: u64) -> Result<u64> {
        let load = load.min(self.history.last_number::<Load>()?.id);
        self.history.records.save(Keyspace::Counters, DISMISSED, &load).map(|()| load)
    }

    /// How many raw items are set aside and not dismissed, and the newest load that has one.
    pub(crate) fn open(&self) -> Result<(u64, Option<u64>)> {
        let (records, dismissed) = (&self.history.records, self.up_to()?);
        let space = records.keyspace(Keyspace::SetAside);
        let (mut count, mut newest, mut after) = (0, None, None);
        for _ in 0..COUNTED_LOADS {
            let Some((_, first)) = records.store.scan(&space, "", after.as_deref(), 1)?.pop() else { break };
            let SetAside { load_id, .. } = serde_json::from_slice(&first)?;
            if load_id <= dismissed {
                break;
            }
            if let Some(load) = self.history.entry::<Load>(load_id)? {
                count += load.set_aside;
                newest = newest.or(Some(load_id));
            }
            // This sorts after all the keys of that load.
            after = Some(format!("{}~", history::key(load_id)));
        }
        Ok((count, newest))
    }
}
