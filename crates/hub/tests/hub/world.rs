//! A hub in a folder of its own, and the Loaders that it publishes to.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use duebridge_hub::{Hub, HubBuilder};
use duebridge_sandbox::{Sandbox, Server, Strictness, Utility, real_today};
use serde_json::{Value, json};
use tempfile::TempDir;

pub const TOKEN: &str = "hub-test-token";
pub const ROWS: &str = "/api/data-feeds/erp/items/customer_row";
pub const IDOCS: &str = "/api/data-feeds/erp/idocs";
pub const POOL: &str = "/api/pools/customers";

pub struct World {
    hub: Option<Hub>,
    pub loader: Server,
    pub config: Value,
    pub folder: TempDir,
    pub database: Option<String>,
    agent: ureq::Agent,
}

pub fn loader(strictness: Strictness) -> Server {
    let mut sandbox = Sandbox::new(Utility::empty(real_today()));
    sandbox.loader.options.strictness = strictness;
    Server::start(sandbox).unwrap()
}

pub fn target(loader: &Server, intermediate_states: &str) -> Value {
    json!({"url": loader.loader_url(), "secret": "loader", "intermediate_states": intermediate_states})
}

/// A row that makes a customer complete.
pub fn customer(number: impl ToString, name: &str) -> Value {
    json!({"customer": number.to_string(), "name": name, "postal_code": "01067", "city": "Dresden", "country": "DE"})
}

pub fn eventually(what: &str, holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(120), "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

impl World {
    /// Composes and publishes when asked to, and is not started yet.
    pub fn prepared(strictness: Strictness, intermediate_states: &str) -> Self {
        let (loader, folder) = (loader(strictness), TempDir::new().unwrap());
        fs::create_dir(folder.path().join("secrets")).unwrap();
        fs::write(folder.path().join("secrets/hub"), json!({"token": TOKEN}).to_string()).unwrap();
        fs::write(folder.path().join("secrets/loader"), Sandbox::loader_secret().to_string()).unwrap();
        let config = json!({
            "model": "customer-master",
            "api_secret": "hub",
            "retry": {"attempts": 1},
            "pools": {"customers": {"feeds": ["erp"], "targets": ["loader"], "compose": "manual", "publish": "manual"}},
            "targets": {"loader": target(&loader, intermediate_states)},
        });
        let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().new_agent();
        Self { hub: None, loader, config, folder, database: None, agent }
    }

    pub fn with(change: impl FnOnce(&mut Self)) -> Self {
        let mut world = Self::prepared(Strictness::AcceptsPartial, "send");
        change(&mut world);
        world.started()
    }

    pub fn new() -> Self {
        Self::with(|_| {})
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn use_model(&mut self, text: &str, objects: &[&str]) {
        fs::write(self.path().join("model.toml"), text).unwrap();
        self.config["model"] = json!("model.toml");
        self.loader.lock().loader.options.objects = objects.iter().map(ToString::to_string).collect();
    }

    pub fn builder(&self) -> HubBuilder {
        fs::write(self.path().join("hub.json"), self.config.to_string()).unwrap();
        let builder = Hub::builder(self.path().join("hub.json"), self.path().join("data"));
        self.database.iter().fold(builder.secrets(self.path().join("secrets")), HubBuilder::database)
    }

    /// Stops the hub if it runs, and starts it with the settings as they are now.
    pub fn started(self) -> Self {
        self.started_with(|builder| builder)
    }

    pub fn started_with(mut self, change: impl FnOnce(HubBuilder) -> HubBuilder) -> Self {
        self.hub = None;
        self.hub =
            Some(change(self.builder()).start("127.0.0.1:0").unwrap_or_else(|error| panic!("{error}")));
        self
    }

    /// Stops the hub if it runs, and says why it does not start with the settings as they are now.
    pub fn refusal(&mut self) -> String {
        self.hub = None;
        let error = self.builder().start("127.0.0.1:0").err().expect("the hub has started");
        assert!(error.is_configuration(), "{error}");
        error.to_string()
    }

    pub fn stop(&mut self) {
        self.hub = None;
    }

    /// The pool's records in one of the hub's keyspaces.
    pub fn stored(&self, space: &str) -> Vec<(String, Vec<u8>)> {
        let store = duebridge_storage::open_read_only(&self.path().join("data"), None, "hub").unwrap().store;
        store.scan(&format!("hub/customers/{space}"), "", None, 1000).unwrap()
    }

    pub fn url(&self) -> String {
        self.hub.as_ref().unwrap().url()
    }

    /// A reply that is not JSON comes as a string.
    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &[u8]) -> (u16, Value) {
        let mut request = ureq::http::Request::builder().method(method).uri(format!("{}{path}", self.url()));
        if headers.iter().all(|(name, _)| *name != "authorization") {
            request = request.header("authorization", format!("Bearer {TOKEN}"));
        }
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let mut response = self.agent.run(request.body(body).unwrap()).unwrap();
        let text = response.body_mut().read_to_string().unwrap();
        (response.status().as_u16(), serde_json::from_str(&text).unwrap_or(text.into()))
    }

    #[track_caller]
    pub fn ok(&self, method: &str, path: &str, body: impl ToString) -> Value {
        let (status, reply) = self.send(method, path, &[], body.to_string().as_bytes());
        assert_eq!(status, 200, "{method} {path}: {reply}");
        reply
    }

    #[track_caller]
    pub fn get(&self, below_pool: &str) -> Value {
        self.ok("GET", &format!("{POOL}{below_pool}"), "")
    }

    #[track_caller]
    pub fn post(&self, below_pool: &str, body: impl ToString) -> Value {
        self.ok("POST", &format!("{POOL}{below_pool}"), body)
    }

    #[track_caller]
    pub fn load(&self, body: impl ToString) -> Value {
        self.ok("POST", ROWS, body)
    }

    pub fn compose(&self) -> Value {
        self.post("/compositions", "")
    }

    pub fn compose_all(&self) {
        while self.compose()["pending"] != 0 {}
    }

    /// Composes all, publishes, and gives the target's counts.
    pub fn settle(&self) -> Value {
        self.compose_all();
        self.post("/publications", "")["targets"]["loader"].clone()
    }

    pub fn debtor(&self, id: impl ToString) -> Value {
        self.loader.lock().loader.row("debtors", &id.to_string()).unwrap_or_default()
    }

    /// One member of each entry of a list, read through all its pages.
    pub fn list(&self, below_pool: &str, member: &str) -> Value {
        let (mut all, mut cursor) = (Vec::new(), json!(""));
        let joint = if below_pool.contains('?') { '&' } else { '?' };
        while let Some(position) = cursor.as_str() {
            let page = self.get(&format!("{below_pool}{joint}limit=2&cursor={position}"));
            all.extend(page["items"].as_array().unwrap().iter().map(|entry| entry[member].clone()));
            cursor = page["next"].clone();
        }
        all.into()
    }
}

/// The same members of a reply, for one comparison.
pub fn pick(reply: &Value, members: &str) -> Value {
    members.split(' ').map(|member| reply[member].clone()).collect()
}
