//! `status` for single rows: their state, and the pages that they came from.

use std::fmt;

use duebridge_source_odata::{PageArchive, pages_of_item};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Response;
use super::rejects::{Reject, kind_name};
use super::search::{Found, RowQuery, Wanted};
use super::view::View;
use crate::text::{Table, plain, time};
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

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RowStatuses(Vec<RowStatus>);

/// One row for an id, and else a list.
pub(super) fn status(host: &Host, query: &RowQuery) -> Result<Response, RunError> {
    let view = View::open(&host.store)?.ok_or_else(|| query.not_found())?;
    let search = query.bind(&view)?;
    let found = search.rows(host.day(host.clock.now()))?;
    let mut rows = found.into_iter().map(|row| describe(host, &view, row)).collect::<Result<Vec<_>, _>>()?;
    match search.wanted {
        _ if rows.is_empty() => Err(query.not_found()),
        Wanted::Id(_) => Ok(Response::Row(rows.swap_remove(0))),
        _ => Ok(Response::Rows(RowStatuses(rows))),
    }
}

fn describe(host: &Host, view: &View, (row_type, key, state): Found) -> Result<RowStatus, RunError> {
    let object = &view.model.rows[row_type].name;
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

/// A single row in full, and several as a table.
impl fmt::Display for RowStatuses {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let [only] = &self.0[..] {
            return only.fmt(f);
        }
        let lines = self.0.iter().map(|row| {
            let (amount, error) =
                (row.open_amount.clone(), row.error.as_ref().map(|error| error.code.clone()));
            let blocked = row.blocked_for.join(", ");
            [
                row.object.clone(),
                row.id.clone(),
                row.state.clone(),
                amount.unwrap_or_default(),
                blocked,
                error.unwrap_or_default(),
            ]
        });
        Table::new(["Object", "Id", "State", ">Open at the Loader", "Blocked for", "Code"], lines).fmt(f)
    }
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
                    "  {:width$}  {}",
                    plain(name),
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
