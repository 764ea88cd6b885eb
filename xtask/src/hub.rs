//! A hub of the built binary and a sandbox that it publishes to, set up as in `examples/hub`.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::TempDir;

use crate::process::{Service, command};
use crate::workspace;

pub const TOKEN: &str = "example-token-not-for-real-use";
pub const ROWS: &str = "items/customer_row";
pub const IDOCS: &str = "idocs";

pub struct Hub {
    pub url: String,
    pub service: Service,
    sandbox_url: String,
    agent: ureq::Agent,
    _sandbox: Service,
    _folder: TempDir,
}

impl Hub {
    pub fn start(binary: &Path) -> Result<Self> {
        Self::start_as(binary, command(binary))
    }

    /// Any allocation past the cap fails, which ends the hub.
    pub fn start_capped(binary: &Path, mib: u64) -> Result<Self> {
        let mut capped = command("prlimit");
        capped.arg(format!("--data={}", mib << 20)).arg(binary);
        Self::start_as(binary, capped)
    }

    fn start_as(binary: &Path, mut hub: Command) -> Result<Self> {
        let (folder, example) = (workspace::folder_on_disk()?, workspace::root().join("examples/hub"));
        let flags = ["sandbox", "--flat", "--items", "10", "--json", "--listen", "127.0.0.1:0"];
        let mut sandbox = Service::start(command(binary).args(flags))?;
        let announced: Value = sandbox.wait_for_line(|line| serde_json::from_str(line).ok())?;
        let admin = announced["admin"].as_str().and_then(|admin| admin.strip_suffix("/sandbox"));
        let sandbox_url = admin.context("the sandbox named no address")?.to_owned();
        let config =
            fs::read_to_string(example.join("hub.toml"))?.replace("http://127.0.0.1:8470", &sandbox_url);
        fs::write(folder.path().join("hub.toml"), config)?;

        hub.args(["hub", "--config", "hub.toml", "--data", "data", "--listen", "127.0.0.1:0", "--secrets"]);
        // Whoever runs this may have a real hub's database in their shell.
        hub.arg(example.join("secrets")).current_dir(folder.path()).env_remove("DUEBRIDGE_HUB_DATABASE");
        let mut service = Service::start(&mut hub)?;
        let url = service.wait_for_line(|line| line.strip_prefix("listening on ").map(String::from))?;
        let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().new_agent();
        Ok(Self { url, service, sandbox_url, agent, _sandbox: sandbox, _folder: folder })
    }

    pub fn load(&self, rows: &str) -> Result<Value> {
        self.post(ROWS, rows)
    }

    pub fn post(&self, below_feed: &str, body: &str) -> Result<Value> {
        let request = self.agent.post(format!("{}/api/data-feeds/erp/{below_feed}", self.url));
        let answer = request.header("authorization", format!("Bearer {TOKEN}")).send(body);
        self.read(answer.with_context(|| self.service.log())?)
    }

    pub fn settle(&self, every: Duration) -> Result<()> {
        while !self.is_settled().with_context(|| self.service.log())? {
            std::thread::sleep(every);
        }
        Ok(())
    }

    /// Whether all that was loaded is published, and the target's answers are stored.
    fn is_settled(&self) -> Result<bool> {
        let request = self.agent.get(format!("{}/api/pools/customers", self.url));
        let pool = self.read(request.header("authorization", format!("Bearer {TOKEN}")).call()?)?;
        ensure!(pool["targets"]["loader"]["error"].is_null(), "{pool}");
        Ok(pool["pending"] == 0 && pool["targets"]["loader"]["pending"] == false)
    }

    pub fn debtors_at_loader(&self) -> Result<u64> {
        let loader = self.read(self.agent.get(format!("{}/sandbox/loader", self.sandbox_url)).call()?)?;
        Ok(loader["rows"]["debtors"].as_u64().unwrap_or(0))
    }

    fn read(&self, mut response: ureq::http::Response<ureq::Body>) -> Result<Value> {
        let text = response.body_mut().read_to_string()?;
        ensure!(response.status().is_success(), "{text}\n{}", self.service.log());
        Ok(serde_json::from_str(&text)?)
    }
}
