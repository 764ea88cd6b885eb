//! A run's manifests as a table for people.

use std::fmt;

use duebridge_control_api::Manifest;

use crate::text::{Table, plain, time, write_notes};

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
        for line in manifest.reconciliation.iter().flatten().filter(|line| !line.difference().is_zero()) {
            let note = format!(
                "company code {}: {} {} open in SAP and {} at the Loader; {} is held or rejected",
                line.company_code, line.sap_amount, line.currency, line.loader_amount, line.explained
            );
            writeln!(f, "  {}", plain(&note))?;
        }
    }
    Ok(())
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
