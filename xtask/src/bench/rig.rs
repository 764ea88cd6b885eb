//! A fresh sandbox in a process of its own, and a collector that is set up for it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use jiff::civil::Date;
use jiff::{Timestamp, ToSpan};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::usage::{Usage, measured};
use crate::process::{Service, command, output};
use crate::workspace;

/// No flag names the daily reconciliation. This one causes it, and does no more while no deletes are held.
pub const DAILY_RECONCILIATION: &[&str] = &["--allow-mass-removal"];
pub const DEEP_RECONCILIATION: &[&str] = &["--reconcile"];
/// The rows in a full page, for both the sandbox and the collector.
const PAGE_ROWS: u32 = 5000;

pub struct Rig {
    /// The binary that [`Rig::run`] starts. At first it is the one that serves the sandbox.
    pub collector: PathBuf,
    /// The addresses and secrets that the sandbox printed.
    pub announced: Value,
    _sandbox: Service,
    folder: TempDir,
}

impl Rig {
    /// SAP has that many open items, and a tenth as many debtors and accounts. The Loader is empty.
    pub fn start(binary: &Path, items: u64) -> Result<Self> {
        Self::serve(binary, items, &["--flat"])
    }

    /// SAP is an energy supplier with about that many item rows. The Loader only checks, counts and sums.
    pub fn realistic(binary: &Path, items: u64) -> Result<Self> {
        let rig = Self::serve(binary, items, &[])?;
        rig.set("loader", "keep_rows", json!(false))?;
        Ok(rig)
    }

    fn serve(binary: &Path, items: u64, flags: &[&str]) -> Result<Self> {
        let folder = workspace::folder_on_disk()?;
        let mut sandbox = command(binary);
        sandbox
            .args(["sandbox", "--json", "--listen", "127.0.0.1:0", "--items", &items.to_string()])
            .args(flags);
        let mut sandbox = Service::start(sandbox.arg("--write-config").arg(folder.path()))?;
        let announced = sandbox.wait_for_line(|line| serde_json::from_str(line).ok())?;
        Ok(Self { collector: binary.to_owned(), announced, _sandbox: sandbox, folder })
    }

    /// By the sandbox's calendar.
    pub fn days_ago(days: i32) -> Result<Date> {
        Ok(Timestamp::now().in_tz("Europe/Berlin")?.date().checked_sub(days.days())?)
    }

    /// It holds `config.json`, `secrets` and `data`.
    pub fn folder(&self) -> &Path {
        self.folder.path()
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
        Ok(serde_json::from_value(self.ask_item_service(&format!("?{query}"))?["value"].take())?)
    }

    pub fn count_items(&self, filter: &str) -> Result<u64> {
        self.ask_item_service(&format!("/$count?$filter={filter}"))?.as_u64().context("SAP gave no count")
    }

    /// The first row that meets the filter and belongs to an ordinary invoice.
    pub fn invoice_where(&self, filter: &str) -> Result<Value> {
        let ordinary =
            ["CAStatisticalItemCode", "CADocumentNumberOfOriginItem", "CASubstituteDocumentCategory"];
        let ordinary = ordinary.map(|field| format!("{field} eq ''")).join(" and ");
        let mut found = self.sap_items(&format!("$top=1&$filter={ordinary} and {filter}"))?;
        found.pop().with_context(|| format!("SAP has no invoice with {filter}; use more items"))
    }

    fn ask_item_service(&self, rest: &str) -> Result<Value> {
        let sap = self.announced["sap"].as_str().context("no address of SAP")?;
        let key = self.announced["secrets"]["sap"]["api_key"].as_str().context("no key for SAP")?;
        let url = format!(
            "{sap}/sap/opu/odata4/sap/api_cadocumentmanage/srvd_a2x/sap/cadocumentmanage/0001/BPItem{}",
            rest.replace(' ', "%20")
        );
        let mut curl = command("curl");
        curl.args(["-sS", "--fail-with-body", "--noproxy", "*", "-H", &format!("APIKey: {key}"), &url]);
        Ok(serde_json::from_str(&output(&mut curl)?)?)
    }

    /// Changes one of the sandbox's settings.
    pub fn set(&self, side: &str, name: &str, value: Value) -> Result<()> {
        let mut settings = self.get("settings")?;
        settings[side][name] = value;
        self.admin("PUT", "settings", Some(&settings)).map(drop)
    }

    /// From now on a full page takes SAP so long, of which a fifth is the fixed cost of any request.
    pub fn set_page_millis(&self, millis: u32) -> Result<()> {
        let fixed = millis / 5;
        let cost = json!({"request_millis": fixed, "row_micros": (millis - fixed) * 1000 / PAGE_ROWS});
        self.set("sap", "cost", cost)
    }

    /// Changes the collector's desired state.
    pub fn configure(&self, change: impl FnOnce(&mut Value)) -> Result<()> {
        let file = self.folder.path().join("config.json");
        let mut config = serde_json::from_slice(&fs::read(&file)?)?;
        change(&mut config);
        Ok(fs::write(file, config.to_string())?)
    }

    /// No overlap and no reconciliation. Both read more in a larger system, and would hide what a change costs.
    pub fn without_overlap(&self) -> Result<()> {
        self.configure(|config| {
            config["sap"]["overlap_days"] = json!(0);
            config["reconcile_every_days"] = json!(0);
        })
    }

    /// Neither side deals in debtors, accounts, payments or plans.
    pub fn open_items_only(&self) -> Result<()> {
        self.set("loader", "objects", json!(["open_items"]))?;
        self.configure(|config| config["objects"] = json!(["open_items"]))
    }

    /// One `duebridge run`.
    pub fn run(&self, flags: &[&str]) -> Result<Usage> {
        let mut run = measured(&self.collector)?;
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

    pub fn totals_are_equal(&self) -> Result<bool> {
        Ok(self.get("totals")?["equal"] == true)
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

/// The Loader's id for a row of SAP's item service.
pub fn item_id(item: &Value) -> Result<String> {
    let number =
        |field: &str| anyhow::Ok(item[field].as_str().context("an item has no key")?.parse::<u64>()?);
    Ok(format!(
        "{}-{}-{}",
        number("CADocumentNumber")?,
        number("CARepetitionItemNumber")?,
        number("CABPItemNumber")?
    ))
}
