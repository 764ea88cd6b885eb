//! The same runs on SQLite and on PostgreSQL, whose server's CPU is added to the collector's.

use anyhow::Result;

use super::Args;
use super::rig::Rig;
use super::usage::{Usage, goal, table};
use crate::postgres::Postgres;

pub fn run(args: &Args) -> Result<()> {
    let (binary, items) = (args.binary()?, args.items.unwrap_or(500_000));
    let [first, reconciled, first_in_postgres, reconciled_in_postgres] = args.medians(|| {
        let rig = Rig::start(&binary, items)?;
        let (first, reconciled) = (rig.first_run(items)?, rig.run(&["--reconcile"])?);
        let (rig, server) = (Rig::start(&binary, items)?, Postgres::start()?);
        let with_server = |flags: &[&str]| {
            let before = server.cpu_seconds()?;
            let usage = rig.run(&[&["--database", &server.url], flags].concat())?;
            rig.check_delivered(items)?;
            let of_server = server.cpu_seconds()? - before;
            eprintln!("CPU s of the collector: {:.2}, of the server: {of_server:.2}", usage.cpu_seconds);
            anyhow::Ok(Usage { cpu_seconds: usage.cpu_seconds + of_server, ..usage })
        };
        Ok([first, reconciled, with_server(&[])?, with_server(&["--reconcile"])?])
    })?;
    table(
        &format!("{items} items, all five objects"),
        &[
            ("First run, SQLite", first),
            ("First run, PostgreSQL", first_in_postgres),
            ("Deep reconciliation, SQLite", reconciled),
            ("Deep reconciliation, PostgreSQL", reconciled_in_postgres),
        ],
    );
    println!("Only the CPU includes the server's.");
    goal("First run's CPU over SQLite's", first_in_postgres.cpu_seconds / first.cpu_seconds, 2.0);
    goal(
        "Reconciliation's CPU over SQLite's",
        reconciled_in_postgres.cpu_seconds / reconciled.cpu_seconds,
        2.0,
    );
    Ok(())
}
