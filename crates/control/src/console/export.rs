//! The run table as CSV.

use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use duebridge_config::{Invalid, is_formula};
use duebridge_control_api::Manifest;
use duebridge_http_server::Paging;
use jiff::Timestamp;

use super::visit::Visit;
use super::{handler, runs};
use crate::error::{Error, Result};

/// The file is built in memory. This is over a year of runs at every quarter of an hour.
const MOST_BYTES: usize = 64 << 20;

type Column = (&'static str, fn(&Manifest) -> String);

const COLUMNS: [Column; 18] = [
    ("run_id", |row| inert(&row.run_id)),
    ("started_at", |row| time(row.started_at)),
    ("finished_at", |row| time(row.finished_at)),
    ("object", |row| inert(&row.object)),
    ("watermark_from", |row| time(row.watermark_from)),
    ("watermark_to", |row| time(row.watermark_to)),
    ("received", |row| row.received.to_string()),
    ("in_window", |row| row.in_window.map(|count| count.to_string()).unwrap_or_default()),
    ("stored", |row| row.stored.to_string()),
    ("rejected", |row| row.rejected.to_string()),
    ("rejected_local", |row| row.rejected_local.to_string()),
    ("merged", |row| row.merged.to_string()),
    ("unchanged", |row| row.unchanged.to_string()),
    ("held", |row| row.held.to_string()),
    ("carried", |row| row.carried.to_string()),
    ("status", |row| row.status.to_string()),
    ("error", |row| inert(row.error.as_deref().unwrap_or_default())),
    ("reasons", |row| {
        let reasons =
            row.reasons.iter().map(|why| format!("{} {}: {}", why.count, runs::kind(why.kind), why.code));
        inert(&reasons.collect::<Vec<_>>().join(" | "))
    }),
];

pub(super) fn csv(visit: &Visit) -> Result<Response> {
    let handler = handler::load(visit)?;
    let (id, wanted) = (&handler.record.id, runs::wanted(visit, &handler)?);
    let unwritten = |error: &dyn std::fmt::Display| Error::Storage(error.to_string());
    // Without the byte order mark, Excel misreads umlauts.
    let mut file =
        csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(Vec::from("\u{feff}"));
    file.write_record(COLUMNS.map(|column| column.0)).map_err(|error| unwritten(&error))?;
    let mut paging = Paging::first(1000);
    loop {
        let page = visit.app.runs.manifests(&visit.actor, id, &wanted, &paging)?;
        for manifest in &page.items {
            file.write_record(COLUMNS.map(|column| column.1(manifest))).map_err(|error| unwritten(&error))?;
        }
        if file.get_ref().len() > MOST_BYTES {
            return Err(Invalid::at("", "the export would be over 64 MiB; narrow it with From and To").into());
        }
        paging.cursor = page.next;
        if paging.cursor.is_none() {
            break;
        }
    }
    let headers = [
        (CONTENT_TYPE, "text/csv; charset=utf-8".into()),
        (CONTENT_DISPOSITION, format!("attachment; filename=\"{id}-runs.csv\"")),
    ];
    Ok((headers, file.into_inner().map_err(|error| unwritten(&error))?).into_response())
}

fn time(time: Option<Timestamp>) -> String {
    time.map(|time| format!("{time:.0}")).unwrap_or_default()
}

/// Puts `'` wherever a spreadsheet could start a cell with a formula. A German Excel splits at
/// semicolons and line ends whatever the quotes say, so the start of the text is not the only such place.
fn inert(text: &str) -> String {
    let guard = |piece: &str| {
        let start = piece.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
        format!("{}{piece}", if is_formula(start) { "'" } else { "" })
    };
    text.split_inclusive([';', '\t', '\r', '\n']).map(guard).collect()
}
