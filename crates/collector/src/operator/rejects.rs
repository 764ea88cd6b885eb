//! `rejects`: every row that the Loader lacks, or has in an earlier version, and why.

use duebridge_engine::{RowErrorKind, RowState, SET_ASIDE, SetAside};
use duebridge_source_odata::gone_keyspace;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::view::View;
use crate::{Host, RunError};

/// How many items a page covers, unless their rows reach [`PAGE_BYTES`] first.
const PAGE: usize = 2000;
const PAGE_BYTES: usize = 1 << 20;

#[derive(Debug, Clone, Default, Serialize, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields)]
pub struct RejectsRequest {
    /// Print CSV, in which no text becomes a spreadsheet's formula
    #[arg(long)]
    pub csv: bool,
    /// The `next` of the page before.
    #[arg(skip)]
    pub(super) cursor: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Rejects {
    /// May be empty before the last page.
    pub(super) rows: Vec<Reject>,
    pub(super) next: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Reject {
    /// Of a row that was set aside, its source.
    pub object: String,
    pub id: String,
    pub kind: String,
    pub code: String,
    pub since: Timestamp,
    pub message: String,
}

pub(super) fn kind_name(kind: RowErrorKind) -> &'static str {
    match kind {
        RowErrorKind::Unmappable => "unmappable",
        RowErrorKind::Rejected => "rejected",
        RowErrorKind::Held | RowErrorKind::Conflict => "held",
        RowErrorKind::MassRemoval => "mass_removal",
    }
}

impl Reject {
    pub(super) fn of(object: &str, row: &RowState) -> Option<Self> {
        row.error.as_ref().map(|error| Self {
            object: object.to_owned(),
            id: row.id.to_string(),
            kind: kind_name(error.kind).to_owned(),
            code: error.code.clone(),
            since: error.since,
            message: error.message.clone(),
        })
    }

    fn gone(source: &str, key: &str, since: Timestamp) -> Self {
        Self {
            object: source.to_owned(),
            id: key.replace(duebridge_model::KEY_SEPARATOR, "-"),
            kind: kind_name(RowErrorKind::MassRemoval).to_owned(),
            code: source.to_owned(),
            since,
            message:
                "SAP no longer shows it, and it stays in force; allow the mass removal if it is really gone"
                    .to_owned(),
        }
    }

    fn set_aside(SetAside { source, key, reason, at, .. }: SetAside) -> Self {
        let (kind, code) = ("unmappable".to_owned(), "unreadable_key".to_owned());
        Self { object: source, id: key, kind, code, since: at, message: reason }
    }
}

/// A cursor is a part's number and the last key given of it. The parts are the row types, what is set aside, and
/// for each raw type what is gone from it and held.
pub(super) fn page(host: &Host, request: &RejectsRequest) -> Result<Rejects, RunError> {
    let Some(view) = View::open(&host.store)? else { return Ok(Rejects::default()) };
    let (first, mut after) = match request.cursor.as_deref() {
        None => (0, None),
        Some(cursor) => cursor
            .split_once(':')
            .and_then(|(part, key)| Some((part.parse().ok()?, Some(key))))
            .ok_or_else(|| RunError::Config("the cursor is not one that `rejects` gave".to_owned()))?,
    };
    let (mut page, mut items, mut bytes) = (Rejects::default(), 0, 0);
    for part in first..=view.model.rows.len() + view.model.raws.len() {
        let chunk: Vec<(String, Vec<Reject>)> = match view.model.rows.id_at(part) {
            Some(row_type) => {
                let row = &view.model.rows[row_type];
                let rejects = |rows: Vec<RowState>| {
                    rows.iter().filter_map(|state| Reject::of(&row.name, state)).collect()
                };
                let chunk = view.ledgers.rejects(row_type, after.take(), PAGE)?;
                chunk.into_iter().map(|(key, rows)| (key, rejects(rows))).collect()
            }
            None if let Some(raw) =
                (part - view.model.rows.len()).checked_sub(1).and_then(|at| view.model.raws.id_at(at)) =>
            {
                let raw = &view.model.raws[raw];
                let chunk = host.store.scan(&gone_keyspace(raw), "", after.take(), PAGE)?.into_iter();
                let chunk = chunk.map(|(key, at)| {
                    Ok((key.clone(), vec![Reject::gone(&raw.name, &key, serde_json::from_slice(&at)?)]))
                });
                chunk.collect::<Result<_, RunError>>()?
            }
            None => {
                let chunk = host.store.scan(SET_ASIDE, "", after.take(), PAGE)?.into_iter();
                let chunk = chunk
                    .map(|(key, bytes)| Ok((key, vec![Reject::set_aside(serde_json::from_slice(&bytes)?)])));
                chunk.collect::<Result<_, RunError>>()?
            }
        };
        for (key, rows) in chunk {
            items += 1;
            bytes += rows.iter().map(|row| 150 + row.id.len() + row.message.len()).sum::<usize>();
            page.rows.extend(rows);
            if items == PAGE || bytes >= PAGE_BYTES {
                return Ok(Rejects { next: Some(format!("{part}:{key}")), ..page });
            }
        }
    }
    Ok(page)
}
