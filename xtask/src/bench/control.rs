//! Fills a control plane with daily runs through its API, and times writes and reads as the history grows.
//! `--items` is the number of manifests; there is one handler for each thousand.

use std::thread;
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::Args;
use crate::control::ControlPlane;
use crate::postgres::Postgres;

const OBJECTS: [&str; 5] = ["debtors", "contract_accounts", "open_items", "payments", "installment_plans"];
const DAYS: usize = 200;
const STAGES: usize = 10;
const WRITERS: usize = 8;
const READS: usize = 200;

/// A handler's id and its collector's token.
type Collector = (String, String);

pub fn sqlite(args: &Args) -> Result<()> {
    measure(args, None)
}

pub fn postgres(args: &Args) -> Result<()> {
    let server = Postgres::start()?;
    measure(args, Some(server.url.clone()))
}

fn measure(args: &Args, database: Option<String>) -> Result<()> {
    let handlers = (args.items.unwrap_or(1_000_000) as usize / (DAYS * OBJECTS.len())).max(1);
    let plane = ControlPlane::start(args.binary()?, database)?;
    let deploy =
        |id: String| plane.deploy(&id).and_then(|_| Ok((id.clone(), plane.token("collector", &id)?)));
    let collectors: Vec<Collector> = (0..handlers).map(|n| deploy(format!("h{n}"))).collect::<Result<_>>()?;
    let today = Timestamp::now();

    println!("{handlers} handlers, {WRITERS} writers; reads are the 99th percentile of {READS}, in ms");
    println!("| Stored | Manifests a second | 100 runs | 100 old runs | 100 handlers | All handlers |");
    println!("|---|---|---|---|---|---|");
    for stage in 0..STAGES {
        let (days, started) = (stage * DAYS / STAGES..(stage + 1) * DAYS / STAGES, Instant::now());
        let start_of = |day: usize| today - SignedDuration::from_hours(24 * (DAYS - 1 - day) as i64);
        thread::scope(|scope| {
            let write = |share: &[Collector]| {
                let runs = days.clone().flat_map(|day| share.iter().map(move |collector| (day, collector)));
                runs.into_iter()
                    .try_for_each(|(day, collector)| report_run(&plane, collector, day, start_of(day)))
            };
            let writers: Vec<_> = collectors
                .chunks(handlers.div_ceil(WRITERS))
                .map(|share| scope.spawn(move || write(share)))
                .collect();
            writers
                .into_iter()
                .try_for_each(|writer| writer.join().map_err(|_| anyhow!("a writer panicked"))?)
        })?;
        let per_day = handlers * OBJECTS.len();
        let rate = (days.len() * per_day) as f64 / started.elapsed().as_secs_f64();

        let runs = |n: usize| format!("/api/data-handlers/h{}/runs?limit=100", n * 7 % handlers);
        let early = start_of(DAYS / STAGES).as_second();
        let reads = [
            slow_read(&plane, 100, runs)?,
            slow_read(&plane, 100, |n| format!("{}&until={}", runs(n), Timestamp::constant(early, 0)))?,
            slow_read(&plane, handlers.min(100), |_| "/api/data-handlers?limit=100".into())?,
            slow_read(&plane, handlers.min(1000), |_| "/api/data-handlers?limit=1000".into())?,
        ];
        println!(
            "| {} | {rate:.0} | {} |",
            days.end * per_day,
            reads.map(|ms| format!("{ms:.1}")).join(" | ")
        );
    }
    Ok(())
}

/// Every tenth handler has rejected rows, and so a finding.
fn report_run(plane: &ControlPlane, (id, token): &Collector, day: usize, start: Timestamp) -> Result<()> {
    for object in OBJECTS {
        let mut manifest = json!({
            "data_handler_id": id, "run_id": format!("{id}-run-{day}"), "object": object, "status": "delivered",
            "started_at": start, "finished_at": start + SignedDuration::from_secs(40),
            "watermark_from": start - SignedDuration::from_hours(24), "watermark_to": start,
            "received": 4000, "in_window": 1000, "stored": 1000, "merged": 200, "unchanged": 2800,
        });
        if object == "open_items" {
            manifest["reconciliation"] = json!([{"company_code": "1000", "currency": "EUR", "sap_count": 90000,
                "sap_amount": "1234567.89", "loader_count": 90000, "loader_amount": "1234567.89", "explained": "0"}]);
        } else if object == "payments" && id.ends_with('0') {
            (manifest["stored"], manifest["rejected"]) = (json!(998), json!(2));
            manifest["reasons"] =
                json!([{"kind": "rejected", "code": "closed", "count": 2, "keys": ["1-0-1", "2-0-1"]}]);
        }
        ensure!(plane.call(token, "/api/data-handler-runs", Some(&manifest))?.contains("\"stored\":true"));
    }
    Ok(())
}

/// The 99th percentile in milliseconds, to the reply's last byte.
fn slow_read(plane: &ControlPlane, items: usize, path: impl Fn(usize) -> String) -> Result<f64> {
    let mut times = Vec::new();
    for n in 0..READS {
        let started = Instant::now();
        let text = plane.call(&plane.employee, &path(n), None)?;
        times.push(started.elapsed());
        if n == 0 {
            let page: Value = serde_json::from_str(&text)?;
            ensure!(page["items"].as_array().map(Vec::len) == Some(items), "{} is not a full page", path(n));
        }
    }
    times.sort_unstable();
    Ok(times[READS * 99 / 100 - 1].as_secs_f64() * 1000.0)
}
