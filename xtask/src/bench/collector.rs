//! A first run, beside dlt and a hand-tuned script that deliver the same rows.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::rig::Rig;
use super::usage::{Usage, goal, measured, table};
use super::{Args, MOST_MIB, MSGSPEC};
use crate::{tools, workspace};

const LIBRARIES: &[&str] = &["dlt==1.31.0", "pyarrow==27.0.0", "orjson==3.13.0", MSGSPEC, "isal==1.9.1"];
const SCRIPTS: [&str; 2] = ["script_peer.py", "dlt_peer.py"];
/// Enough for several pages, and with the events below for each reason against dunning.
const REHEARSAL_ITEMS: u64 = 10_000;
const REHEARSAL_EVENTS: u64 = 3000;
const MOST_WRITTEN_MIB_PER_ITEM: f64 = 250.0 / 500_000.0;

type Start = fn(&Path, u64) -> Result<Rig>;

pub fn with_gzip(args: &Args) -> Result<()> {
    compare(args, "flat items", Rig::start, true)
}

pub fn without_gzip(args: &Args) -> Result<()> {
    compare(args, "flat items", Rig::start, false)
}

pub fn realistic(args: &Args) -> Result<()> {
    compare(args, "realistic items", Rig::realistic, true)
}

fn compare(args: &Args, data: &str, start: Start, gzip: bool) -> Result<()> {
    let (binary, items) = (args.binary()?, args.items.unwrap_or(500_000));
    let peers = Peers::rehearse(&binary)?;
    // In turn, so that a change in the machine's load meets all of them.
    let [ours, script, dlt, everything] = args.medians(|| {
        let mut counts = BTreeSet::new();
        let mut measure = |open_items_only, run: &dyn Fn(&Rig) -> Result<Usage>| {
            let rig = start(&binary, items)?;
            rig.set("sap", "gzip", json!(gzip))?;
            if open_items_only {
                rig.open_items_only()?;
            }
            let usage = run(&rig)?;
            rig.check_totals()?;
            counts.insert(rig.get("loader")?["rows"]["open_items"].as_u64());
            ensure!(counts.len() == 1, "the programs deliver different numbers of items: {counts:?}");
            Ok(usage)
        };
        Ok([
            measure(true, &|rig| rig.run(&[]))?,
            measure(true, &|rig| peers.run(SCRIPTS[0], rig))?,
            measure(true, &|rig| peers.run(SCRIPTS[1], rig))?,
            measure(false, &|rig| rig.run(&[]))?,
        ])
    })?;
    table(
        &format!("{items} {data}, SAP {} gzip", if gzip { "offers" } else { "without" }),
        &[
            ("Duebridge", ours),
            ("Hand-tuned script, no state", script),
            ("dlt, no archive", dlt),
            ("Duebridge, all five objects", everything),
        ],
    );
    goal("CPU over the script's", ours.cpu_seconds / script.cpu_seconds, 1.0);
    goal("CPU over dlt's", ours.cpu_seconds / dlt.cpu_seconds, 1.0 / 3.0);
    goal("MiB written", ours.written_mib, items as f64 * MOST_WRITTEN_MIB_PER_ITEM);
    goal("Peak MiB", ours.peak_mib.max(everything.peak_mib), MOST_MIB);
    Ok(())
}

struct Peers {
    python: PathBuf,
    /// The fields that Duebridge asks each entity set for.
    fields: BTreeMap<String, String>,
}

impl Peers {
    /// Shows on a realistic utility that all three deliver the same rows, field by field. It also warms the caches.
    fn rehearse(binary: &Path) -> Result<Self> {
        let start = || {
            let rig = Rig::realistic(binary, REHEARSAL_ITEMS)?;
            rig.admin("POST", "advance", Some(&json!({"events": REHEARSAL_EVENTS, "invisible": true})))?;
            rig.open_items_only()?;
            rig.set("loader", "keep_rows", json!(true))?;
            anyhow::Ok(rig)
        };
        let rows_of = |rig: &Rig| -> Result<BTreeMap<String, Value>> {
            Ok(serde_json::from_value(rig.get("loader/open_items")?)?)
        };
        let ours = start()?;
        ours.run(&[])?;
        ours.check_totals()?;
        let rows = rows_of(&ours)?;
        let peers =
            Self { python: tools::python("peers", LIBRARIES)?.join("python"), fields: fields(&ours)? };
        for script in SCRIPTS {
            let rig = start()?;
            peers.run(script, &rig)?;
            let theirs = rows_of(&rig)?;
            if let Some(id) = rows.keys().chain(theirs.keys()).find(|id| rows.get(*id) != theirs.get(*id)) {
                bail!(
                    "{script} delivers {} where Duebridge delivers {}",
                    json!(theirs.get(id)),
                    json!(rows.get(id))
                );
            }
        }
        let reasons = rows.values().filter_map(|row| row["dunning_block_reasons"].as_array()).flatten();
        let reasons: BTreeSet<&str> = reasons.filter_map(Value::as_str).collect();
        println!("All three deliver the same {} rows, with the reasons {reasons:?}.", rows.len());
        Ok(peers)
    }

    fn run(&self, script: &str, rig: &Rig) -> Result<Usage> {
        std::fs::create_dir(rig.data())?;
        let secrets = &rig.announced["secrets"];
        let job = json!({
            "sap": rig.announced["sap"],
            "api_key": secrets["sap"]["api_key"],
            "loader": rig.announced["loader"],
            "token": secrets["loader"]["token"],
            "fields": self.fields,
            "today": Rig::days_ago(0)?.to_string(),
            "folder": rig.data(),
        });
        let mut python = measured(&self.python)?;
        python.arg(workspace::root().join("bench").join(script)).arg(job.to_string()).current_dir(rig.data());
        python
            .env_remove("PYTHONDONTWRITEBYTECODE")
            .env("no_proxy", "127.0.0.1")
            .env("DLT_DATA_DIR", rig.data());
        Usage::of(&mut python).context(script.to_owned())
    }
}

/// The `$select` and `$expand` of the fullest request to each entity set. Others ask only for keys.
fn fields(rig: &Rig) -> Result<BTreeMap<String, String>> {
    let mut fields = BTreeMap::<String, String>::new();
    for request in rig.get("requests")?.as_array().context("the sandbox lists no requests")? {
        let text = |name: &str| request[name].as_str().context("a request is listed in an unknown form");
        let names_fields = |option: &&str| option.starts_with("$select=") || option.starts_with("$expand=");
        let options = text("query")?.split('&').filter(names_fields).collect::<Vec<_>>().join("&");
        let fullest = fields.entry(text("object")?.to_owned()).or_default();
        if options.len() > fullest.len() {
            *fullest = options;
        }
    }
    Ok(fields)
}
