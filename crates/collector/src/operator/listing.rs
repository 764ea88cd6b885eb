//! Writes the pages of `rejects` as one table, JSON array or CSV file.

use std::fmt::Write;

use duebridge_config::is_formula;

use super::rejects::{Reject, Rejects};
use crate::RunError;
use crate::text::{Table, time};

const COLUMNS: [&str; 6] = ["object", "id", "kind", "code", "since", "message"];

pub(super) struct Listing {
    json: bool,
    csv: bool,
    begun: bool,
    rows: usize,
}

impl Listing {
    pub(super) fn new(json: bool, csv: bool) -> Self {
        Self { json, csv, begun: false, rows: 0 }
    }

    pub(super) fn page(&mut self, page: &Rejects) -> Result<String, RunError> {
        let (first, last) = (!std::mem::replace(&mut self.begun, true), page.next.is_none());
        let (mut out, before) = (String::new(), self.rows);
        self.rows += page.rows.len();
        if self.json {
            out.push_str(if first { "[" } else { "" });
            for (index, row) in page.rows.iter().enumerate() {
                let _ = write!(
                    out,
                    "{}\n  {}",
                    if before + index > 0 { "," } else { "" },
                    serde_json::to_string(row)?
                );
            }
            out.push_str(match (last, self.rows) {
                (false, _) => "",
                (true, 0) => "]\n",
                (true, _) => "\n]\n",
            });
        } else if self.csv {
            let head = first.then(|| COLUMNS.map(str::to_owned));
            for line in head.into_iter().chain(page.rows.iter().map(|row| cells(row, row.since.to_string())))
            {
                let _ = write!(out, "{}\r\n", line.map(csv_cell).join(","));
            }
        } else if !page.rows.is_empty() {
            let lines = page.rows.iter().map(|row| cells(row, time(row.since)));
            out = Table::new(["Object", "Id", "Kind", "Code", "Since", "Reason"], lines).to_string();
        } else if last && self.rows == 0 {
            out.push_str("No row is rejected, unmappable or held.\n");
        }
        Ok(out)
    }
}

fn cells(row: &Reject, since: String) -> [String; 6] {
    let Reject { object, id, kind, code, message, .. } = row.clone();
    [object, id, kind, code, since, message]
}

/// A German spreadsheet cuts lines at semicolons, whatever the quotes, so a formula must not follow one either.
fn csv_cell(text: String) -> String {
    let guarded =
        |part: &str| format!("{}{part}", if is_formula(part.trim_start_matches('"')) { "'" } else { "" });
    let text: String = text.split_inclusive([';', '\n', '\r', '\t']).map(guarded).collect();
    if text.contains([',', '"', ';', '\r', '\n']) {
        format!("\"{}\"", text.replace('"', "\"\""))
    } else {
        text
    }
}
