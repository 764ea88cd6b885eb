//! Reconciling open items that have not changed.

use anyhow::{Result, ensure};

use super::rig::Rig;
use super::usage::{goal, table};
use super::{Args, MOST_MIB};

pub fn run(args: &Args) -> Result<()> {
    let (binary, items) = (args.binary()?, args.items.unwrap_or(1_000_000));
    let [first, reconciled] = args.medians(|| {
        let rig = Rig::start(&binary, items)?;
        let first = rig.first_run(items)?;
        let before = rig.get("loader")?;
        let reconciled = rig.run(&["--reconcile"])?;
        ensure!(rig.get("loader")? == before, "the reconciliation sent something");
        Ok([first, reconciled])
    })?;
    table(
        &format!("{items} items, all five objects"),
        &[("First run", first), ("Deep reconciliation", reconciled)],
    );
    println!("The reconciliation sent nothing.");
    goal("CPU over the first run's", reconciled.cpu_seconds / first.cpu_seconds, 1.0);
    goal("Bytes written over the first run's", reconciled.written_mib / first.written_mib, 0.05);
    goal("Peak MiB", reconciled.peak_mib, MOST_MIB);
    Ok(())
}
