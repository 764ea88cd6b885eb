//! A batch's body, out of its envelope.

use std::collections::BTreeMap;

use foldhash::HashSet;
use serde_json::Value;

use super::options::Envelope;
use super::record::Violation;
use super::rules::Fields;

pub(super) fn id_of(row: &Fields) -> &str {
    row.get("id").and_then(Value::as_str).unwrap_or_default()
}

/// Each row comes back with a text `id`, and with `deleted` under that name.
pub(super) fn rows(body: &[u8], envelope: &Envelope) -> Result<Vec<Fields>, (Violation, String)> {
    let malformed = |detail: String| (Violation::MalformedBatch, detail);
    let form = || format!("the body must be {{\"{}\": [rows]}}", envelope.rows);
    let mut lists: BTreeMap<String, Vec<Fields>> =
        serde_json::from_slice(body).map_err(|error| malformed(format!("{}: {error}", form())))?;
    let mut rows =
        lists.remove(&envelope.rows).filter(|_| lists.is_empty()).ok_or_else(|| malformed(form()))?;
    for (standard, sent) in [("id", &envelope.id), ("deleted", &envelope.deleted)] {
        for row in rows.iter_mut().filter(|_| standard != sent) {
            row.shift_remove(standard);
            if let Some(value) = row.shift_remove(sent) {
                row.insert(standard.to_owned(), value);
            }
        }
    }
    let mut seen = HashSet::default();
    for (position, id) in (1..).zip(rows.iter().map(id_of)) {
        if id.is_empty() {
            return Err(malformed(format!("row {position} needs a string as its {}", envelope.id)));
        }
        if !seen.insert(id) {
            return Err((Violation::DuplicateId, format!("the id {id} stands twice in this batch")));
        }
    }
    Ok(rows)
}
