//! Bodies that are hard on a hub's memory, each in a hub that cannot allocate more than its documented limit.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::Args;
use super::usage::{Usage, goal, table};
use crate::hub::{Hub, IDOCS, ROWS};

const CAP_MIB: u64 = 512;

struct Case {
    name: &'static str,
    route: &'static str,
    /// How many requests carry the body at the same time.
    at_once: usize,
    body: fn() -> String,
}

const CASES: [Case; 7] = [
    Case { name: "An IDoc of 8,000 segments", route: IDOCS, at_once: 1, body: || idocs(1, 8_000) },
    Case { name: "An IDoc of 80,000 segments", route: IDOCS, at_once: 1, body: || idocs(1, 80_000) },
    Case { name: "30 IDocs of 200,000 segments", route: IDOCS, at_once: 1, body: || idocs(30, 200_000) },
    Case { name: "8 requests of such an IDoc at once", route: IDOCS, at_once: 8, body: || idocs(1, 200_000) },
    Case { name: "50,000 rows of 5 KB", route: ROWS, at_once: 1, body: || rows(50_000, 5_000) },
    Case { name: "250 rows of 1 MB", route: ROWS, at_once: 1, body: || rows(250, 1_000_000) },
    Case { name: "16 rows of 15 MB", route: ROWS, at_once: 1, body: || rows(16, 15_000_000) },
];

/// The segments come in falling order, which is the worst for a sorted collection.
fn idocs(count: usize, segments: usize) -> String {
    let codes: String =
        (0..segments).rev().map(|code| format!("<E1KNB1M><BUKRS>{code:06}</BUKRS></E1KNB1M>")).collect();
    let fields = "<NAME1>n</NAME1><PSTLZ>1</PSTLZ><ORT01>c</ORT01><LAND1>DE</LAND1>";
    let idoc = |number| format!("<IDOC><E1KNA1M><KUNNR>{number}</KUNNR>{fields}{codes}</E1KNA1M></IDOC>");
    format!("<DEBMAS07>{}</DEBMAS07>", (1..=count).map(idoc).collect::<String>())
}

fn rows(count: usize, bytes: usize) -> String {
    let city = "x".repeat(bytes);
    let rows: String = (1..=count).map(|number| format!("{number},n,1,{city},DE\n")).collect();
    format!("customer,name,postal_code,city,country\n{rows}")
}

pub fn run(args: &Args) -> Result<()> {
    let binary = args.binary()?;
    let mut results = Vec::new();
    for Case { name, route, at_once, body } in CASES {
        let (hub, body) = (Hub::start_capped(&binary, CAP_MIB)?, body());
        let started = Instant::now();
        let loads = std::thread::scope(|scope| {
            let requests: Vec<_> = (0..at_once).map(|_| scope.spawn(|| hub.post(route, &body))).collect();
            requests.into_iter().filter_map(|request| request.join().ok()).collect::<Result<Vec<_>>>()
        })?;
        ensure!(
            loads.len() == at_once && loads.iter().all(|load| load["set_aside"] == 0),
            "{name}: {loads:?}"
        );
        hub.settle(Duration::from_millis(50))?;
        let usage = Usage::so_far(hub.service.id(), started)?;
        eprintln!(
            "{name}: {} debtors are at the Loader, peak {:.0} MiB",
            hub.debtors_at_loader()?,
            usage.peak_mib
        );
        results.push((name, usage));
    }
    table(&format!("Hub under a cap of {CAP_MIB} MiB"), &results);
    goal("Peak MiB", results.iter().map(|(_, usage)| usage.peak_mib).fold(0.0, f64::max), CAP_MIB as f64);
    goal(
        "CPU of ten times the segments, as a multiple",
        results[1].1.cpu_seconds / results[0].1.cpu_seconds,
        12.0,
    );
    Ok(())
}
