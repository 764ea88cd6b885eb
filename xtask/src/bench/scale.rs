//! How cost grows with the data, and whether waiting for SAP and for the Loader overlap.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::Args;
use super::rig::Rig;
use super::usage::{Usage, goal, table};

const CHANGES: u64 = 1000;
const LATENCY_MILLIS: u64 = 200;

pub fn run(args: &Args) -> Result<()> {
    let (binary, large) = (args.binary()?, args.items.unwrap_or(5_000_000));
    let (medium, small) = (large / 10, large / 100);
    let mut waits = 0.0;
    let [first_large, delta_large, first_medium, slowed, first_small, delta_small] = args.medians(|| {
        let (first_large, delta_large) = first_and_delta(&binary, large)?;
        let first_medium = Rig::start(&binary, medium)?.first_run(medium)?;
        let slowed;
        (slowed, waits) = with_latency(&binary, medium)?;
        let (first_small, delta_small) = first_and_delta(&binary, small)?;
        Ok([first_large, delta_large, first_medium, slowed, first_small, delta_small])
    })?;
    table(
        "All five objects",
        &[
            (format!("First run of {small} items"), first_small),
            (format!("First run of {medium}"), first_medium),
            (format!("First run of {large}"), first_large),
            (format!("{CHANGES} changes on {small}"), delta_small),
            (format!("{CHANGES} changes on {large}"), delta_large),
            (format!("First run of {medium}, {LATENCY_MILLIS} ms on both sides"), slowed),
        ],
    );
    goal("CPU at ten times the items", first_large.cpu_seconds / first_medium.cpu_seconds, 12.0);
    goal("Peak memory at ten times the items", first_large.peak_mib / first_medium.peak_mib, 1.1);
    goal(
        "CPU of the delta at a hundred times the items",
        delta_large.cpu_seconds / delta_small.cpu_seconds,
        2.0,
    );
    // One after the other gives 1; two equal sides that overlap fully give a half.
    let added = slowed.wall_seconds - first_medium.wall_seconds;
    goal(&format!("Wall time added, over the {waits:.1} s of all waits"), added / waits, 0.75);
    Ok(())
}

fn first_and_delta(binary: &Path, items: u64) -> Result<(Usage, Usage)> {
    let rig = Rig::start(binary, items)?;
    rig.without_overlap()?;
    let first = rig.first_run(items)?;
    let before = rig.rows_accepted()?;
    rig.admin("POST", "advance", Some(&json!({"events": CHANGES})))?;
    let delta = rig.run(&[])?;
    rig.check_totals()?;
    ensure!(rig.rows_accepted()? > before, "the delta delivered nothing");
    Ok((first, delta))
}

/// Also gives the sum of all delays, in seconds.
fn with_latency(binary: &Path, items: u64) -> Result<(Usage, f64)> {
    let rig = Rig::start(binary, items)?;
    for side in ["sap", "loader"] {
        rig.admin("POST", "faults", Some(&json!({"side": side, "effect": {"latency": LATENCY_MILLIS}})))?;
    }
    let usage = rig.first_run(items)?;
    let delayed = rig.get("faults")?["fired"]["latency"].as_u64().context("no request was delayed")?;
    Ok((usage, (delayed * LATENCY_MILLIS) as f64 / 1000.0))
}
