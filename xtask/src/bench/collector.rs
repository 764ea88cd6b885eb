//! A first run, beside dlt and a hand-tuned script that deliver the same rows.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::rig::Rig;
use super::usage::{Usage, goal, measured, table};
use super::{Args, MOST_MIB, MSGSPEC};
use crate::{tools, workspace};

const LIBRARIES: &[&str] = &["dlt==1.31.0", "pyarrow==27.0.0", "orjson==3.13.0", MSGSPEC, "isal==1.9.1"];
const SCRIPTS: [&str; 2] = ["script_peer.py", "dlt_peer.py"];
/// Enough for a second page.
const REHEARSAL_ITEMS: u64 = 6000;

pub fn with_gzip(args: &Args) -> Result<()> {
    compare(args, true)
}

pub fn without_gzip(args: &Args) -> Result<()> {
    compare(args, false)
}

fn compare(args: &Args, gzip: bool) -> Result<()> {
    let (binary, items) = (args.binary()?, args.items.unwrap_or(500_000));
    let peers = Peers::rehearse(&binary)?;
    let start = |open_items_only| {
        let rig = Rig::start(&binary, items)?;
        rig.set("sap", "gzip", json!(gzip))?;
        if open_items_only {
            rig.open_items_only()?;
        }
        anyhow::Ok(rig)
    };
    // In turn, so that a change in the machine's load meets all of them.
    let [ours, script, dlt, everything] = args.medians(|| {
        Ok([
            start(true)?.first_run(items)?,
            peers.run(SCRIPTS[0], &start(true)?, items)?,
            peers.run(SCRIPTS[1], &start(true)?, items)?,
            start(false)?.first_run(items)?,
        ])
    })?;
    table(
        &format!("{items} items, SAP {} gzip", if gzip { "offers" } else { "without" }),
        &[
            ("Duebridge", ours),
            ("Hand-tuned script, no state", script),
            ("dlt, no archive", dlt),
            ("Duebridge, with debtors and accounts too", everything),
        ],
    );
    goal("CPU over the script's", ours.cpu_seconds / script.cpu_seconds, 1.0);
    goal("CPU over dlt's", ours.cpu_seconds / dlt.cpu_seconds, 1.0 / 3.0);
    goal("Peak MiB", ours.peak_mib.max(everything.peak_mib), MOST_MIB);
    Ok(())
}

struct Peers {
    python: PathBuf,
    /// The fields that Duebridge asks SAP for.
    select: String,
}

impl Peers {
    /// Shows on a small input that all three deliver the same rows, field by field. It also warms the caches.
    fn rehearse(binary: &Path) -> Result<Self> {
        let start = || {
            let rig = Rig::start(binary, REHEARSAL_ITEMS)?;
            rig.open_items_only()?;
            rig.set("loader", "keep_rows", json!(true))?;
            anyhow::Ok(rig)
        };
        let ours = start()?;
        ours.first_run(REHEARSAL_ITEMS)?;
        let rows = ours.get("loader/open_items")?;
        let peers =
            Self { python: tools::python("peers", LIBRARIES)?.join("python"), select: item_fields(&ours)? };
        for script in SCRIPTS {
            let theirs = start()?;
            peers.run(script, &theirs, REHEARSAL_ITEMS)?;
            ensure!(theirs.get("loader/open_items")? == rows, "{script} delivers other rows than Duebridge");
        }
        Ok(peers)
    }

    fn run(&self, script: &str, rig: &Rig, items: u64) -> Result<Usage> {
        std::fs::create_dir(rig.data())?;
        let secrets = &rig.announced["secrets"];
        let job = json!({
            "sap": rig.announced["sap"],
            "api_key": secrets["sap"]["api_key"],
            "loader": rig.announced["loader"],
            "token": secrets["loader"]["token"],
            "select": self.select,
            "folder": rig.data(),
        });
        let mut python = measured(&self.python)?;
        python.arg(workspace::root().join("bench").join(script)).arg(job.to_string()).current_dir(rig.data());
        python
            .env_remove("PYTHONDONTWRITEBYTECODE")
            .env("no_proxy", "127.0.0.1")
            .env("DLT_DATA_DIR", rig.data());
        let usage = Usage::of(&mut python)?;
        rig.check_delivered(items).context(script.to_owned())?;
        Ok(usage)
    }
}

fn item_fields(rig: &Rig) -> Result<String> {
    let requests = rig.get("requests")?;
    let select = || {
        let request = requests.as_array()?.iter().find(|request| request["object"] == "BPItem")?;
        request["query"].as_str()?.split_once("select=")?.1.split('&').next()
    };
    Ok(select().context("Duebridge asked for items without `$select`")?.to_owned())
}
