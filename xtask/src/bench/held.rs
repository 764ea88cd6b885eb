//! What it costs when every item is held, because SAP does not show its debtor.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::json;

use super::rig::{DAILY_RECONCILIATION, Rig};
use super::usage::{Usage, goal, table};
use super::{Args, MOST_MIB};

const CASES: [&str; 3] = ["First run", "Nothing has changed", "A reconciliation finds the debtors"];

pub fn run(args: &Args) -> Result<()> {
    let (binary, items) = (args.binary()?, args.items.unwrap_or(1_000_000));
    let measure = |items| {
        let runs = args.medians(|| hold_and_release(&binary, items))?;
        table(&format!("{items} held items"), &CASES.into_iter().zip(runs).collect::<Vec<_>>());
        anyhow::Ok(runs)
    };
    let (tenth, whole) = (measure(items / 10)?, measure(items)?);
    for ((name, tenth), whole) in CASES.into_iter().zip(tenth).zip(whole) {
        goal(&format!("{name}, CPU at ten times the items"), whole.cpu_seconds / tenth.cpu_seconds, 12.0);
        goal(&format!("{name}, writes at ten times the items"), whole.written_mib / tenth.written_mib, 12.0);
    }
    goal("Peak MiB", whole.iter().map(|usage| usage.peak_mib).fold(0.0, f64::max), MOST_MIB);
    Ok(())
}

/// The last run shows that the items were held, and not lost.
fn hold_and_release(binary: &Path, items: u64) -> Result<[Usage; 3]> {
    let rig = Rig::start(binary, items)?;
    rig.without_overlap()?;
    rig.set("sap", "empty_sets", json!(["A_BusinessPartner"]))?;
    let (first, quiet) = (rig.run(&[])?, rig.run(&[])?);
    ensure!(rig.rows_accepted()? == 0, "rows were sent without their debtors");
    rig.set("sap", "empty_sets", json!([]))?;
    let released = rig.run(DAILY_RECONCILIATION)?;
    rig.check_delivered(items)?;
    Ok([first, quiet, released])
}
