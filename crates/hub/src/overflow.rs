//! Updates that were acknowledged, and that their item has no room for.

use duebridge_engine::store::WriteBatch;
use duebridge_model::KEY_SEPARATOR;

use crate::error::Result;
use crate::history::{self, History};
use crate::load::Load;
use crate::records::Keyspace;
use crate::set_aside::SetAside;
use crate::size::TOO_LARGE;

/// Lists the item among what was set aside of the load, once.
pub(crate) fn set_aside(history: &History, load: u64, item_type: &str, key: &str) -> Result<()> {
    let text = format!("{item_type} {}", key.replace(KEY_SEPARATOR, "|"));
    let item = SetAside { load_id: load, line: 0, reason: TOO_LARGE.into(), text };
    let key = format!("{}/item/{}", history::key(load), item.text);
    let is_listed = history.records.get::<SetAside>(Keyspace::SetAside, &key)?.is_some();
    let Some(mut entry) = history.entry::<Load>(load)?.filter(|_| !is_listed) else { return Ok(()) };
    entry.set_aside += 1;
    let mut changes = WriteBatch::default();
    history.records.put(Keyspace::SetAside, &key, &item, &mut changes)?;
    history.record(&entry, &mut changes)?;
    tracing::warn!(pool = history.records.pool, load, "{TOO_LARGE}");
    Ok(history.records.store.write(None, &changes)?)
}
