//! What each kind of run asks of a realistic SAP, and how long it waits for the answers.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::Args;
use super::rig::{DAILY_RECONCILIATION, DEEP_RECONCILIATION, Rig, item_id};
use super::traffic::{Purpose, Traffic, tables};
use super::usage::goal;
use crate::workspace;

const CASES: [&str; 6] = [
    "First run",
    "Nothing has changed",
    "A day's delta",
    "Daily reconciliation",
    "Deep reconciliation",
    "A returned debit",
];

pub fn run(args: &Args) -> Result<()> {
    let (binary, items) = (args.binary()?, args.items.unwrap_or(300_000));
    let start = |collector: &Path| {
        let mut rig = Rig::realistic(&binary, items)?;
        rig.collector = collector.to_owned();
        rig.set_page_millis(args.page_millis)?;
        // Otherwise a reconciliation would fall due if the benchmark ran past midnight.
        rig.configure(|config| config["reconcile_every_days"] = json!(0))?;
        anyhow::Ok(rig)
    };
    let title = format!("{items} items, {} ms a page", args.page_millis);

    let mut debits_found = true;
    let runs = medians(args, || {
        let rig = start(&binary)?;
        let [first, quiet, delta] = until_delta(&rig)?;
        rig.check_totals()?;
        let daily = Traffic::of_run(&rig, DAILY_RECONCILIATION)?;
        let deep = Traffic::of_run(&rig, DEEP_RECONCILIATION)?;
        rig.check_totals()?;
        return_old_debit(&rig)?;
        let returned = Traffic::of_run(&rig, &[])?;
        debits_found &= rig.totals_are_equal()?;
        Ok([first, quiet, delta, daily, deep, returned])
    })?;
    tables(&title, &CASES.into_iter().zip(&runs).collect::<Vec<_>>());

    let [first, quiet, delta, daily, deep, _] = &runs;
    if let Some(baseline) = &args.baseline {
        let baseline = workspace::release_binary(Some(baseline))?;
        let theirs @ [_, _, their_delta] = &medians(args, || until_delta(&start(&baseline)?))?;
        tables("The baseline", &CASES.into_iter().zip(theirs).collect::<Vec<_>>());
        let share = delta.requests.len() as f64 / their_delta.requests.len() as f64;
        goal("A day's delta, requests over the baseline's", share, 0.25);
    }
    let besides = quiet.requests.len() - quiet.count(Purpose::Window) - quiet.count(Purpose::Locks);
    goal("Nothing has changed, requests besides the window's and the locks' pages", besides as f64, 15.0);
    goal(
        "Nothing has changed, requests for documents by key",
        quiet.count(Purpose::DocumentsByKey) as f64,
        0.0,
    );
    for (name, run) in [(CASES[0], first), (CASES[3], daily), (CASES[4], deep)] {
        goal(
            &format!("{name}, wall time over SAP's waits"),
            run.usage.wall_seconds / run.waits_seconds,
            1.0 / 3.0,
        );
    }
    println!("A returned debit is found by the next run: {}", if debits_found { "met" } else { "MISSED" });
    Ok(())
}

fn medians<const N: usize>(
    args: &Args,
    mut round: impl FnMut() -> Result<[Traffic; N]>,
) -> Result<[Traffic; N]> {
    let mut cases: [Vec<Traffic>; N] = std::array::from_fn(|_| Vec::new());
    for number in 1..=args.runs {
        let runs = round()?;
        eprintln!(
            "round {number} of {}: wall s {:.2?}",
            args.runs,
            runs.each_ref().map(|run| run.usage.wall_seconds)
        );
        cases.iter_mut().zip(runs).for_each(|(case, run)| case.push(run));
    }
    Ok(cases.map(Traffic::median))
}

/// A first run, one with nothing changed, and one after a day's business. The sandbox's seed fixes that day.
fn until_delta(rig: &Rig) -> Result<[Traffic; 3]> {
    let first = Traffic::of_run(rig, &[])?;
    let quiet = Traffic::of_run(rig, &[])?;
    let before = rig.rows_accepted()?;
    rig.admin("POST", "advance", Some(&json!({})))?;
    let delta = Traffic::of_run(rig, &[])?;
    ensure!(rig.rows_accepted()? > before, "the delta delivered nothing");
    Ok([first, quiet, delta])
}

/// Reopens an invoice that was paid long before the window, so that no date gives it away.
fn return_old_debit(rig: &Rig) -> Result<()> {
    let paid = format!("CAClearingReason eq '01' and CAClearingDate lt {}", Rig::days_ago(30)?);
    let item = rig.invoice_where(&paid)?;
    let document: u64 = item["CAClearingDocumentNumber"].as_str().context("no clearing document")?.parse()?;
    let route = format!("items/{}/return", item_id(&item)?);
    rig.admin("POST", &route, Some(&json!({"clearing_document": document})))?;
    ensure!(!rig.totals_are_equal()?, "the returned debit has not changed SAP's open totals");
    Ok(())
}
