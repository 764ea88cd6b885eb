//! `history`: each version of some rows that was sent, from the journal.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt;

use duebridge_engine::{JournalEntry, Outcome};
use duebridge_source_odata::{PageArchive, pages_of_loads};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::search::RowQuery;
use super::view::View;
use crate::text::{plain, time};
use crate::{Host, RunError};

/// Oldest first.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Versions(Vec<Version>);

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Version {
    object: String,
    id: String,
    sent_at: Timestamp,
    run_id: String,
    variant: String,
    /// A variant that is bundled, or a file, has none.
    variant_version: Option<u32>,
    variant_fingerprint: String,
    idempotency_key: String,
    outcome: Outcome,
    /// The Loader's own, for a rejection.
    code: Option<String>,
    message: Option<String>,
    /// The archived pages from which its item had last been changed, unless they have expired.
    pages: Vec<String>,
    row: Value,
}

pub(super) fn history(host: &Host, query: &RowQuery) -> Result<Versions, RunError> {
    let view = View::open(&host.store)?.ok_or_else(|| query.not_found())?;
    let (archive, mut pages_by_load, mut versions) =
        (PageArchive(host.raw.clone()), HashMap::new(), Vec::new());
    for (row_type, entry) in query.bind(&view)?.versions(host.day(host.clock.now()))? {
        let JournalEntry {
            id,
            sent_at,
            run_id,
            variant,
            idempotency_key,
            outcome,
            rejection,
            key,
            load,
            row,
            ..
        } = entry;
        let of = &view.model.rows[row_type];
        let pages = match pages_by_load.entry((of.item, key.clone(), load)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                new.insert(pages_of_loads(&archive, &view.model, of.item, &key, load.as_slice())?.0)
            }
        };
        let (code, message) = rejection.unzip();
        versions.push(Version {
            object: of.name.clone(),
            id,
            sent_at,
            run_id,
            variant: variant.name,
            variant_version: Some(variant.version).filter(|version| *version > 0),
            variant_fingerprint: variant.fingerprint,
            idempotency_key,
            outcome,
            code,
            message,
            pages: pages.clone(),
            row,
        });
    }
    Ok(Versions(versions))
}

fn shown(value: &Value) -> String {
    plain(&value.as_str().map_or_else(|| value.to_string(), str::to_owned))
}

/// A row's first version is shown whole, and each later one by what differs from the one before.
impl fmt::Display for Versions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return writeln!(f, "The journal has no such row. It keeps what was sent for `journal_days`.");
        }
        let mut last = HashMap::new();
        for version @ Version { object, id, row, .. } in &self.0 {
            let outcome = match version.outcome {
                Outcome::Stored => "stored",
                Outcome::Rejected => "rejected",
                Outcome::Unknown => "sent, and not known to be stored",
            };
            writeln!(f, "{}  {object} {}: {outcome}", time(version.sent_at), plain(id))?;
            let edition = version.variant_version.map_or_else(
                || format!("fingerprint {:.8}", version.variant_fingerprint),
                |number| format!("version {number}"),
            );
            writeln!(f, "  Run {}, with {} ({edition})", version.run_id, plain(&version.variant))?;
            if let Some((code, message)) = version.code.as_ref().zip(version.message.as_ref()) {
                writeln!(f, "  The Loader said: {} ({})", plain(message), plain(code))?;
            }
            version.pages.iter().try_for_each(|page| writeln!(f, "  From {page}"))?;
            let before = last.insert((object, id), row);
            for (name, value) in row.as_object().into_iter().flatten().filter(|(name, _)| *name != "id") {
                match before.and_then(|before| before.get(name)) {
                    Some(old) if old != value => {
                        writeln!(f, "    {}: {} -> {}", plain(name), shown(old), shown(value))?
                    }
                    None if !value.is_null() => writeln!(f, "    {}: {}", plain(name), shown(value))?,
                    _ => {}
                }
            }
            row.as_str().into_iter().try_for_each(|line| writeln!(f, "    {}", plain(line)))?;
        }
        Ok(())
    }
}
