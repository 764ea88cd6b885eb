//! What a dunning lock on one account costs in a large state.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::rig::Rig;
use super::usage::{goal, table};
use super::{Args, MOST_MIB};

pub fn run(args: &Args) -> Result<()> {
    let binary = args.binary()?;
    let items = args.items.unwrap_or(1_000_000);
    let mut on_account = 0;
    let [first, quiet, locked, lifted] = args.medians(|| {
        let rig = Rig::start(&binary, items)?;
        rig.without_overlap()?;
        let first = rig.first_run(items)?;
        let quiet = rig.run(&[])?;
        let lock;
        (lock, on_account) = lock_on_one_account(&rig)?;
        let change = |method| {
            let before = rig.rows_accepted()?;
            rig.admin(method, "locks", Some(&lock))?;
            let usage = rig.run(&[])?;
            let sent = rig.rows_accepted()? - before;
            ensure!(sent == on_account, "{sent} rows were sent for an account with {on_account} items");
            Ok(usage)
        };
        Ok([first, quiet, change("POST")?, change("DELETE")?])
    })?;
    table(
        &format!("{items} open items"),
        &[
            ("First run".to_owned(), first),
            ("Nothing has changed".to_owned(), quiet),
            (format!("A lock on an account with {on_account} items"), locked),
            ("That lock is lifted".to_owned(), lifted),
        ],
    );
    goal(
        "CPU of the run with the lock, over that of a quiet one",
        locked.cpu_seconds / quiet.cpu_seconds,
        1.5,
    );
    goal(
        "Peak MiB",
        [first, locked, lifted].iter().map(|usage| usage.peak_mib).fold(0.0, f64::max),
        MOST_MIB,
    );
    Ok(())
}

/// A lock on the account of SAP's first item, and how many items SAP has on that account.
fn lock_on_one_account(rig: &Rig) -> Result<(Value, u64)> {
    let first = rig.sap_items("$top=1")?;
    let text = |field: &str| first[0][field].as_str().context("SAP has no item");
    let (account, partner) = (text("ContractAccount")?, text("BusinessPartner")?);
    let all = rig.sap_items(&format!("$filter=ContractAccount eq '{account}'"))?;
    let id = format!("{}-{}", account.trim_start_matches('0'), partner.trim_start_matches('0'));
    Ok((json!({"on": "account", "id": id}), all.len() as u64))
}
