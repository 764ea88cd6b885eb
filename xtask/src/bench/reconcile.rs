//! Reconciling open items that have not changed.

use anyhow::{Result, ensure};

use super::rig::{DAILY_RECONCILIATION, DEEP_RECONCILIATION, Rig};
use super::usage::{goal, table};
use super::{Args, MOST_MIB};

pub fn run(args: &Args) -> Result<()> {
    let (binary, items) = (args.binary()?, args.items.unwrap_or(1_000_000));
    let [first, daily, deep] = args.medians(|| {
        let rig = Rig::start(&binary, items)?;
        let first = rig.first_run(items)?;
        let before = rig.get("loader")?;
        let daily = rig.run(DAILY_RECONCILIATION)?;
        ensure!(rig.get("loader")? == before, "the daily reconciliation sent something");
        let deep = rig.run(DEEP_RECONCILIATION)?;
        rig.check_delivered(items)?;
        Ok([first, daily, deep])
    })?;
    table(
        &format!("{items} items, all five objects"),
        &[
            ("First run", first),
            ("Daily reconciliation, which sends nothing", daily),
            ("Deep reconciliation, which sends all again", deep),
        ],
    );
    for (name, usage) in [("Daily", daily), ("Deep", deep)] {
        goal(&format!("{name}, CPU over the first run's"), usage.cpu_seconds / first.cpu_seconds, 1.0);
        goal(&format!("{name}, peak MiB"), usage.peak_mib, MOST_MIB);
    }
    goal("Daily, bytes written over the first run's", daily.written_mib / first.written_mib, 0.05);
    Ok(())
}
