//! A fresh sandbox in a process of its own, and a collector that is set up for it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::usage::{Usage, measured};
use crate::process::{Service, command, output};
use crate::workspace;

pub struct Rig {
    binary: PathBuf,
    /// The addresses and secrets that the sandbox printed.
    pub announced: Value,
    _sandbox: Service,
    folder: TempDir,
}

impl Rig {
    /// SAP has that many open items, and a tenth as many debtors and accounts. The Loader is empty.
    pub fn start(binary: &Path, items: u64) -> Result<Self> {
        let folder = workspace::folder_on_disk()?;
        let mut sandbox = command(binary);
        sandbox.args([
            "sandbox",
            "--flat",
            "--json",
            "--listen",
            "127.0.0.1:0",
            "--items",
            &items.to_string(),
        ]);
        let mut sandbox = Service::start(sandbox.arg("--write-config").arg(folder.path()))?;
        let announced = sandbox.wait_for_line(|line| serde_json::from_str(line).ok())?;
        Ok(Self { binary: binary.to_owned(), announced, _sandbox: sandbox, folder })
    }

    pub fn data(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    pub fn admin(&self, method: &str, route: &str, body: Option<&Value>) -> Result<Value> {
        let url = format!("{}/{route}", self.announced["admin"].as_str().context("no admin address")?);
        let mut curl = command("curl");
        curl.args(["-sS", "--fail-with-body", "--noproxy", "*", "-X", method, &url]);
        curl.args(body.iter().flat_map(|body| ["-d".to_owned(), body.to_string()]));
        Ok(serde_json::from_str(&output(&mut curl)?)?)
    }

    pub fn get(&self, route: &str) -> Result<Value> {
        self.admin("GET", route, None)
    }

    /// The rows of SAP's item service that a query gives.
    pub fn sap_items(&self, query: &str) -> Result<Vec<Value>> {
        let sap = self.announced["sap"].as_str().context("no address of SAP")?;
        let key = self.announced["secrets"]["sap"]["api_key"].as_str().context("no key for SAP")?;
        let url = format!(
            "{sap}/sap/opu/odata4/sap/api_cadocumentmanage/srvd_a2x/sap/cadocumentmanage/0001/BPItem?{query}"
        );
        let mut curl = command("curl");
        curl.args(["-sS", "--fail-with-body", "--noproxy", "*", "-H", &format!("APIKey: {key}"), &url]);
        let mut reply: Value = serde_json::from_str(&output(&mut curl)?)?;
        Ok(serde_json::from_value(reply["value"].take())?)
    }

    /// Changes one of the sandbox's settings.
    pub fn set(&self, side: &str, name: &str, value: Value) -> Result<()> {
        let mut settings = self.get("settings")?;
        settings[side][name] = value;
        self.admin("PUT", "settings", Some(&settings)).map(drop)
    }

    /// Changes the collector's desired state.
    pub fn configure(&self, change: impl FnOnce(&mut Value)) -> Result<()> {
        let file = self.folder.path().join("config.json");
        let mut config = serde_json::from_slice(&fs::read(&file)?)?;
        change(&mut config);
        Ok(fs::write(file, config.to_string())?)
    }

    /// Neither side deals in debtors, accounts, payments or plans.
    pub fn open_items_only(&self) -> Result<()> {
        self.set("loader", "objects", json!(["open_items"]))?;
        self.configure(|config| config["objects"] = json!(["open_items"]))
    }

    /// One `duebridge run`.
    pub fn run(&self, flags: &[&str]) -> Result<Usage> {
        let mut run = measured(&self.binary)?;
        run.env_remove("DUEBRIDGE_DATABASE");
        run.args(["run", "--config", "config.json", "--secrets", "secrets", "--data", "data"]);
        Usage::of(run.args(flags).current_dir(self.folder.path()))
    }

    /// One `duebridge run` that must deliver that many items.
    pub fn first_run(&self, items: u64) -> Result<Usage> {
        let usage = self.run(&[])?;
        self.check_delivered(items)?;
        Ok(usage)
    }

    pub fn check_delivered(&self, items: u64) -> Result<()> {
        let delivered = &self.get("loader")?["rows"]["open_items"];
        ensure!(*delivered == items, "the Loader has {delivered} of {items} items");
        self.check_totals()
    }

    pub fn check_totals(&self) -> Result<()> {
        let totals = self.get("totals")?;
        ensure!(totals["equal"] == true, "the Loader's open totals differ from SAP's: {totals}");
        Ok(())
    }

    /// How many rows the Loader has accepted so far.
    pub fn rows_accepted(&self) -> Result<u64> {
        let loader = self.get("loader")?;
        let batches = loader["batches"].as_array().context("the Loader lists no batches")?;
        batches.iter().map(|batch| batch["accepted"].as_u64().context("a batch has no count")).sum()
    }
}
