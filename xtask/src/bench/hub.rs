//! CSV rows through a hub with its default settings: loaded, composed and published. Each row names a
//! customer at random, which is the worst order for the store.

use std::fmt::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::Args;
use super::usage::{Usage, goal, table};
use crate::hub::Hub;

const HEADER: &str =
    "customer,name,street,postal_code,city,country,email,language,credit_limit,customer_since\n";
const PARTS: usize = 20;
const SINGLE_ROWS: u64 = 21;

pub fn run(args: &Args) -> Result<()> {
    let (binary, rows) = (args.binary()?, args.items.unwrap_or(1_000_000).max(100));
    let mut single_rows = Vec::new();
    let [tenth, whole, in_parts] = args.medians(|| {
        let (tenth, _) = measure(&binary, rows / 10, 1)?;
        let (in_parts, _) = measure(&binary, rows, PARTS)?;
        let (whole, hub) = measure(&binary, rows, 1)?;
        single_rows.extend(further_rows(&hub, rows)?);
        Ok([tenth, whole, in_parts])
    })?;
    let label = |rows| format!("{rows} rows for {} customers", customers(rows));
    let parts_label = format!("The same in {PARTS} requests");
    table("Hub", &[(label(rows / 10), tenth), (label(rows), whole), (parts_label, in_parts)]);
    single_rows.sort_by(f64::total_cmp);
    println!("Rows a second: {:.0}", rows as f64 / whole.wall_seconds);
    goal("Seconds for each 100,000 rows", whole.wall_seconds * 1e5 / rows as f64, 1.0);
    println!("Rows a second in {PARTS} requests: {:.0}", rows as f64 / in_parts.wall_seconds);
    goal(&format!("The same in {PARTS} requests"), in_parts.wall_seconds * 1e5 / rows as f64, 1.0);
    goal("Time of ten times the rows, as a multiple", whole.wall_seconds / tenth.wall_seconds, 10.0);
    goal("Milliseconds for one further row, median", single_rows[single_rows.len() / 2], 100.0);
    goal("Milliseconds for one further row, slowest", single_rows[single_rows.len() - 1], 100.0);
    Ok(())
}

fn customers(rows: u64) -> u64 {
    rows * 3 / 10
}

fn row(customer: u64, version: u64, out: &mut String) -> Result<()> {
    let (day, month, postal_code) = (customer % 28 + 1, customer % 12 + 1, 10_000 + customer % 89_999);
    Ok(writeln!(
        out,
        "{},Müller {customer} GmbH,Hauptstraße {},{postal_code},Musterstadt,DE,k{customer}@example.com,DE,{}.50,2019-{month:02}-{day:02}",
        1_000_000 + customer,
        version % 200,
        version % 90_000,
    )?)
}

/// From the start of the first request until the Loader's last answer is stored.
fn measure(binary: &Path, rows: u64, requests: usize) -> Result<(Usage, Hub)> {
    let mut order: Vec<u64> = (0..rows).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut order);
    let mut files = vec![HEADER.to_owned(); requests];
    for (place, index) in order.into_iter().enumerate() {
        row(index % customers(rows), index, &mut files[place % requests])?;
    }

    let (hub, mut loaded) = (Hub::start(binary)?, 0);
    let started = Instant::now();
    for file in &files {
        let load = hub.load(file)?;
        loaded += load["count"].as_u64().filter(|_| load["set_aside"] == 0).unwrap_or(0);
    }
    let acknowledged = started.elapsed();
    hub.settle(Duration::from_millis(10))?;
    let usage = Usage::so_far(hub.service.id(), started)?;
    eprintln!(
        "{rows} rows in {requests}: acknowledged in {acknowledged:.2?}, published in {:.2}s",
        usage.wall_seconds
    );
    ensure!(loaded == rows, "{loaded} of {rows} rows were loaded");
    ensure!(hub.debtors_at_loader()? == customers(rows), "the Loader lacks debtors");
    Ok((usage, hub))
}

/// The milliseconds that each takes from its request until the Loader's answer is stored.
fn further_rows(hub: &Hub, rows: u64) -> Result<Vec<f64>> {
    let time_one = |index| {
        let mut file = HEADER.to_owned();
        row(customers(rows) * index / SINGLE_ROWS, rows + index, &mut file)?;
        let started = Instant::now();
        hub.load(&file)?;
        hub.settle(Duration::from_millis(1))?;
        Ok(started.elapsed().as_secs_f64() * 1000.0)
    };
    (0..SINGLE_ROWS).map(time_one).collect()
}
