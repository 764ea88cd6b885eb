//! `status OBJECT ID`: one row's state, and the pages that it came from.

use std::fmt;

use duebridge_engine::store::Chunks;
use duebridge_engine::{CHUNK, RowState};
use duebridge_model::RowTypeId;
use duebridge_source_odata::{PageArchive, pages_of_item};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::rejects::{Reject, kind_name};
use super::view::{View, row_type, unknown_row};
use crate::text::{plain, time};
use crate::{Host, RunError};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RowStatus {
    object: String,
    id: String,
    state: String,
    /// Whether the Loader has accepted some version.
    at_loader: bool,
    /// What that version adds to the open total.
    open_amount: Option<String>,
    /// Why that version must not be dunned.
    #[serde(default)]
    blocked_for: Vec<String>,
    #[serde(rename = "trouble")]
    error: Option<Reject>,
    /// As the stored data gives it today.
    row: Option<Map<String, Value>>,
    /// The archived pages that last changed the stored data.
    pages: Vec<String>,
    /// How many more such pages have left the archive.
    expired_pages: usize,
}

pub(super) fn status(host: &Host, object: &str, id: &str) -> Result<RowStatus, RunError> {
    let view = View::open(&host.store)?.ok_or_else(|| unknown_row(object, id))?;
    let row_type = row_type(&view.model, object)?;
    let (key, state) = find(&view, row_type, id.trim())?.ok_or_else(|| unknown_row(object, id))?;
    let json = view.ledgers.render(row_type, &key, &state.id, host.day(host.clock.now()))?;
    let name = match &state.error {
        Some(error) => kind_name(error.kind),
        None if state.removing => "removing",
        None if state.retained => "kept",
        None if state.unknown => "unknown",
        None if json.as_ref().is_some_and(|json| !state.is_accepted_as(json)) => "outdated",
        None => "delivered",
    };
    let item_type = view.model.rows[row_type].item;
    let item = view.pool.items(item_type, &[&key])?.pop().unwrap_or_default();
    let (pages, expired_pages) =
        pages_of_item(&PageArchive(host.raw.clone()), &view.model, item_type, &key, &item)?;
    Ok(RowStatus {
        object: object.to_owned(),
        id: state.id.to_string(),
        state: name.to_owned(),
        at_loader: state.accepted.is_some(),
        open_amount: state.balance().map(|balance| format!("{} {}", balance.amount, balance.currency)),
        blocked_for: state.open.iter().flat_map(|open| open.reasons()).map(str::to_owned).collect(),
        error: Reject::of(object, &state),
        row: json.map(|json| serde_json::from_slice(&json)).transpose()?,
        pages,
        expired_pages,
    })
}

/// The row, and the key of its item.
fn find(view: &View, row_type: RowTypeId, id: &str) -> Result<Option<(String, RowState)>, RunError> {
    let pick = |(key, rows): (String, Vec<RowState>)| Some((key, rows.into_iter().find(|row| row.id == id)?));
    // Most ids start with their item's key, which saves the scan.
    let parts: Vec<&str> = id.split('-').collect();
    if let Some(parts) = parts.get(..view.model.items[view.model.rows[row_type].item].key_length()) {
        let key = parts.join(duebridge_model::KEY_SEPARATOR.encode_utf8(&mut [0; 4]));
        if (1..=duebridge_model::MAX_KEY_BYTES).contains(&key.len())
            && !key.contains('\0')
            && let Some(found) = pick((key.clone(), view.ledgers.rows(row_type, &key)?))
        {
            return Ok(Some(found));
        }
    }
    for chunk in Chunks::new(CHUNK, |after, limit| view.ledgers.scan(row_type, after, limit)) {
        if let Some(found) = chunk?.into_iter().find_map(pick) {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

impl fmt::Display for RowStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let meaning = match &*self.state {
            "delivered" => "the Loader has accepted it",
            "outdated" => "the Loader has another version, until a run or `refresh` sends this one",
            "unknown" => "the next run sends it again",
            "removing" => "the next run deletes it",
            "kept" => "SAP no longer gives it, and it stays at the Loader",
            _ if self.at_loader => "the Loader has an earlier version",
            _ => "the Loader has never accepted it",
        };
        writeln!(f, "{} {}: {}; {meaning}", self.object, plain(&self.id), self.state)?;
        if let Some(Reject { since, code, message, .. }) = &self.error {
            writeln!(f, "  Since {}: {} ({})", time(*since), plain(message), plain(code))?;
        }
        if let Some(amount) = &self.open_amount {
            writeln!(f, "  Open at the Loader: {}", plain(amount))?;
        }
        if !self.blocked_for.is_empty() {
            writeln!(f, "  Blocked at the Loader for: {}", plain(&self.blocked_for.join(", ")))?;
        }
        if let Some(row) = &self.row {
            writeln!(f, "\nAs last read from SAP:")?;
            let width = row.keys().map(String::len).max().unwrap_or(0);
            for (name, value) in row.iter().filter(|(_, value)| !value.is_null()) {
                writeln!(
                    f,
                    "  {name:width$}  {}",
                    plain(&value.as_str().map_or(value.to_string(), str::to_owned))
                )?;
            }
        }
        writeln!(f, "\nFrom these pages of the archive:")?;
        self.pages.iter().try_for_each(|page| writeln!(f, "  {page}"))?;
        match self.expired_pages {
            0 => Ok(()),
            count => writeln!(f, "  ({count} expired, or on another machine)"),
        }
    }
}
