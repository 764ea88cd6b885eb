//! How long a payment takes to the Loader under an agent that runs every minute, and what a quiet run costs.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::Args;
use super::rig::{Rig, item_id};
use super::traffic::{Traffic, tables};
use super::usage::goal;
use crate::control::ControlPlane;
use crate::process::{Service, command};

const HANDLER: &str = "sandbox";
const OVERLAP_DAYS: i32 = 3;
const PAYMENTS_A_MINUTE: u32 = 30;
const PATIENCE: Duration = Duration::from_secs(600);

pub fn run(args: &Args) -> Result<()> {
    let (binary, items) = (args.binary()?, args.items.unwrap_or(1_000_000));
    let (rig, control) = (Rig::realistic(&binary, items)?, ControlPlane::start(binary.clone(), None)?);
    let pipeline_token = register(&rig, &control)?;
    // It is evening, so the window holds today's business too.
    rig.admin("POST", "advance", Some(&json!({})))?;
    rig.run(&[])?;
    rig.check_totals()?;
    rig.set_page_millis(args.page_millis)?;

    let quiet = Traffic::median((0..args.runs).map(|_| Traffic::of_run(&rig, &[])).collect::<Result<_>>()?);
    let since = Rig::days_ago(OVERLAP_DAYS)?;
    let window = rig.count_items(&format!("CAPostingDate ge {since} or CAClearingDate ge {since}"))?;
    let title = format!("{items} items, {} ms a page", args.page_millis);
    tables(&title, &[(&format!("Nothing has changed, {window} in the window"), &quiet)]);
    goal(
        "CPU seconds for each 10,000 rows in the window",
        quiet.usage.cpu_seconds * 1e4 / window as f64,
        0.2,
    );

    let mut agent = command(&binary);
    agent.args(["agent", "--control-plane", &control.url, "--handler", HANDLER]);
    agent.args(["--data", "data", "--secrets", "secrets"]).current_dir(rig.folder());
    agent.env("DUEBRIDGE_PIPELINE_TOKEN", pipeline_token).env("DUEBRIDGE_LOG", "info");
    let mut agent = Service::start(agent.env_remove("DUEBRIDGE_DATABASE"))?;
    agent.wait_for_line(|line| line.contains("following the desired state").then_some(()))?;
    let mut seconds =
        pay(&rig, args.runs.into()).with_context(|| format!("the agent's log:\n{}", agent.log()))?;
    rig.check_totals()?;
    seconds.sort_by(f64::total_cmp);
    let count = seconds.len();
    println!("Seconds from SAP to the Loader, median of {count} payments: {:.1}", seconds[count / 2]);
    goal("Seconds from SAP to the Loader, slowest", seconds[count - 1], 90.0);
    Ok(())
}

/// Describes the rig's handler to the control plane, with a run every minute. Gives the token for its agent.
fn register(rig: &Rig, control: &ControlPlane) -> Result<String> {
    let mut record = json!(null);
    rig.configure(|config| {
        config["schedule"]["cron"] = json!("* * * * *");
        config["sap"]["overlap_days"] = json!(OVERLAP_DAYS);
        config["reconcile_every_days"] = json!(0);
        config["secrets"]["control_plane"] = json!("control-plane");
        (config["name"], config["project"], config["system"]) =
            (json!("Sandbox"), json!(HANDLER), json!("prod"));
        record = config.clone();
        config["control_plane_url"] = json!(control.url);
    })?;
    control.call(&control.employee, "/api/data-handlers", Some(&record))?;
    let secret = json!({"token": control.token("collector", HANDLER)?});
    std::fs::write(rig.folder().join("secrets/control-plane"), secret.to_string())?;
    control.token("pipeline", HANDLER)
}

/// Pays at even intervals, so that some payments just miss a run. Gives the seconds that each took.
fn pay(rig: &Rig, minutes: u32) -> Result<Vec<f64>> {
    // A document is read whole, so the parts of one invoice arrive in the order in which they were paid.
    let invoice =
        "CAClearingStatus eq '' and TransactionCurrency eq 'EUR' and CAAmountInTransactionCurrency gt 100";
    let route = format!("items/{}/payment", item_id(&rig.invoice_where(invoice)?)?);
    let at_loader =
        || rig.get("loader")?["rows"]["payments"].as_u64().context("the Loader counts no payments");
    let (before, started) = (at_loader()?, Instant::now());
    let (wanted, interval) =
        ((minutes * PAYMENTS_A_MINUTE) as usize, Duration::from_secs(60) / PAYMENTS_A_MINUTE);
    let (mut paid, mut seconds) = (Vec::new(), Vec::new());
    while seconds.len() < wanted {
        if paid.len() < wanted && started.elapsed() >= interval * paid.len() as u32 {
            paid.push(Instant::now());
            rig.admin("POST", &route, Some(&json!({"amount": "0.01"})))?;
        }
        std::thread::sleep(Duration::from_millis(500));
        let arrived = paid.get(seconds.len()..(at_loader()? - before) as usize);
        let arrived = arrived.context("the Loader has got payments that were not made")?;
        seconds.extend(arrived.iter().map(|at| at.elapsed().as_secs_f64()));
        ensure!(
            paid.get(seconds.len()).is_none_or(|at| at.elapsed() < PATIENCE),
            "a payment has not arrived"
        );
    }
    Ok(seconds)
}
