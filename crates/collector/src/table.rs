//! A run's manifests as a table for people.

use std::fmt;

use duebridge_control_api::{Manifest, Reconciliation, Verdict};

use crate::text::{Table, plain, time, write_notes, write_overstated};

const HEADINGS: [&str; 10] = [
    "Object",
    ">Read",
    ">Carried",
    ">Stored",
    ">Unchanged",
    ">Merged",
    ">Held",
    ">Rejected",
    ">Dropped",
    "Status",
];

pub fn run_table(manifests: &[Manifest]) -> String {
    fmt::from_fn(|f| write_run(f, manifests)).to_string()
}

fn write_run(f: &mut fmt::Formatter<'_>, manifests: &[Manifest]) -> fmt::Result {
    let Some(first) = manifests.first() else { return Ok(()) };
    let from = first.watermark_from.map_or("the beginning".to_owned(), time);
    writeln!(f, "Run {}: {from} to {}", first.run_id, first.watermark_to.map(time).unwrap_or_default())?;
    write!(f, "{}", Table::new(HEADINGS, manifests.iter().map(cells)))?;
    for manifest in manifests {
        write_notes(f, &manifest.object, &manifest.reasons)?;
        if manifest.refreshed > 0 {
            writeln!(f, "  {}: {} of the unchanged were sent again", manifest.object, manifest.refreshed)?;
        }
        write_overstated(f, &manifest.object, &manifest.overstated)?;
        for note in manifest.reconciliation.iter().flatten().filter_map(reconciliation_note) {
            writeln!(f, "  {}", plain(&note))?;
        }
    }
    Ok(())
}

fn reconciliation_note(line: &Reconciliation) -> Option<String> {
    let Reconciliation { company_code, currency, sap_amount, loader_amount, explained, .. } = line;
    let mut note = match line.verdict() {
        Verdict::Equal => return None,
        Verdict::Empty => return Some(format!("company code {company_code}: SAP shows no open item")),
        Verdict::Explained | Verdict::Differs => format!(
            "company code {company_code}: {sap_amount} {currency} open in SAP and {loader_amount} at the Loader; \
             {explained} is held or rejected"
        ),
    };
    if line.sap_count != line.loader_count {
        note += &format!("; SAP has {} items and the Loader {}", line.sap_count, line.loader_count);
    }
    if line.unreadable > 0 {
        note += &format!("; {} cannot be read", line.unreadable);
    }
    Some(note)
}

fn cells(m: &Manifest) -> [String; 10] {
    let cells: [&dyn fmt::Display; 10] = [
        &m.object,
        &m.received,
        &m.carried,
        &m.stored,
        &m.unchanged,
        &m.merged,
        &m.held,
        &m.rejected,
        &m.rejected_local,
        &m.status,
    ];
    cells.map(ToString::to_string)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_stand_flush_right_and_the_loaders_code_cannot_steer_a_terminal() {
        let manifest = serde_json::json!({
            "data_handler_id": "ms", "run_id": "r1", "object": "debtors", "status": "delivered",
            "watermark_to": "2026-01-02T03:04:05Z", "received": 12, "stored": 11, "rejected": 1,
            "reasons": [{"kind": "rejected", "code": "no\u{1b}[2J", "count": 1, "keys": ["47\n11"]}],
        });
        let expected = [
            "Run r1: the beginning to 2026-01-02 03:04:05 UTC",
            "  Object   Read  Carried  Stored  Unchanged  Merged  Held  Rejected  Dropped  Status",
            "  debtors    12        0      11          0       0     0         1        0  delivered",
            "  debtors: 1 rejected by the Loader (no [2J), such as 47 11",
        ];
        let table = run_table(&[serde_json::from_value(manifest).unwrap()]);
        assert_eq!(table.lines().collect::<Vec<_>>(), expected);
    }
}
