//! A control plane on a clock that the test moves, and a client for it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use duebridge_clock::ManualClock;
use duebridge_config::DEFAULT_OBJECTS;
use duebridge_control::{Actor, App, ControlPlane, NewToken, Role, Settings};
use serde_json::{Value, json};
use ureq::http::{HeaderMap, Request};

pub const HANDLER: &str = "/api/data-handlers/ms";

pub struct World {
    pub plane: ControlPlane,
    pub clock: Arc<ManualClock>,
    pub folder: tempfile::TempDir,
    pub database: Option<String>,
    pub employee: Client,
    pub pipeline: Client,
    pub collector: Client,
}

#[derive(Clone)]
pub struct Client {
    pub url: String,
    pub token: String,
    agent: ureq::Agent,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    pub body: Value,
}

impl World {
    /// It is Tuesday, 05:00 in Berlin.
    pub fn new(database: Option<String>) -> Self {
        let clock = Arc::new(ManualClock::new("2026-03-03T04:00:00Z".parse().unwrap()));
        let folder = tempfile::tempdir().unwrap();
        let plane = start(Settings {
            database: database.clone(),
            clock: clock.clone(),
            ..Settings::new(folder.path())
        });
        let employee = Client::new(&plane, Role::Employee, None);
        let [pipeline, collector] =
            [Role::Pipeline, Role::Collector].map(|role| Client::new(&plane, role, Some("ms")));
        Self { plane, clock, folder, database, employee, pipeline, collector }
    }

    /// For another server on the same database.
    pub fn settings(&self) -> Settings {
        Settings {
            database: self.database.clone(),
            clock: self.clock.clone(),
            ..Settings::new(self.folder.path())
        }
    }

    pub fn set_time(&self, time: &str) {
        self.clock.set(time.parse().unwrap());
    }

    /// Creates the handler `ms`, and takes it to `active`.
    pub fn deploy(&self, changes: Value) {
        self.employee.post("/api/data-handlers", &merged(description(), changes)).expect(201);
        self.pipeline.get(&format!("{HANDLER}/desired-state")).expect(200);
        self.pipeline.set_status("active").expect(200);
    }

    pub fn status(&self) -> Value {
        self.employee.get(HANDLER).expect(200)["status"].clone()
    }

    pub fn list(&self, what: &str) -> Vec<Value> {
        self.employee.get(&format!("{HANDLER}/{what}")).expect(200)["items"].as_array().unwrap().clone()
    }

    /// Delivers all five objects on that day of March, at the time of the run.
    pub fn run(&self, day: u8, open_items: Value) {
        self.set_time(&format!("2026-03-{day:02}T05:01:00Z"));
        for object in DEFAULT_OBJECTS {
            let changes = if object == "open_items" { open_items.clone() } else { json!({}) };
            self.collector.report(&merged(manifest(day, object, "delivered"), changes));
        }
    }
}

pub fn start(settings: Settings) -> ControlPlane {
    ControlPlane::start(App::open(settings).unwrap(), "127.0.0.1:0").unwrap()
}

impl Client {
    pub fn new(plane: &ControlPlane, role: Role, handler: Option<&str>) -> Self {
        let token =
            plane.app().tokens.issue(&Actor::operator(), NewToken::new(role, handler)).unwrap().secret;
        let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().new_agent();
        Self { url: plane.url(), token, agent }
    }

    pub fn at(&self, plane: &ControlPlane) -> Self {
        let mut other = self.clone();
        other.url = plane.url();
        other
    }

    pub fn call(&self, method: &str, path: &str, headers: &[(&str, &str)], body: impl AsRef<[u8]>) -> Reply {
        let mut request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        if !self.token.is_empty() {
            request = request.header("authorization", format!("Bearer {}", self.token));
        }
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let response = match method {
            "GET" => self.agent.run(request.body(()).unwrap()),
            _ => self.agent.run(request.body(body.as_ref()).unwrap()),
        };
        let (parts, mut body) = response.unwrap().into_parts();
        let text = body.read_to_string().unwrap();
        let body = serde_json::from_str(&text).unwrap_or_default();
        Reply { status: parts.status.as_u16(), headers: parts.headers, text, body }
    }

    pub fn get(&self, path: &str) -> Reply {
        self.call("GET", path, &[], "")
    }

    pub fn post(&self, path: &str, body: &Value) -> Reply {
        self.call("POST", path, &[], body.to_string())
    }

    pub fn put(&self, path: &str, body: &Value) -> Reply {
        self.call("PUT", path, &[], body.to_string())
    }

    pub fn set_status(&self, status: &str) -> Reply {
        self.post(&format!("{HANDLER}/status"), &json!({"status": status}))
    }

    pub fn report(&self, manifest: &Value) -> Value {
        self.post("/api/data-handler-runs", manifest).expect(200)
    }

    /// Every item of a list whose `path` has a query already.
    pub fn walk(&self, path: &str) -> Vec<Value> {
        let (mut items, mut page) = (Vec::new(), self.get(path).expect(200));
        loop {
            items.extend(page["items"].as_array().unwrap().clone());
            let Some(cursor) = page["next"].as_str() else { return items };
            page = self.get(&format!("{path}&cursor={cursor}")).expect(200);
        }
    }
}

impl Reply {
    #[track_caller]
    pub fn expect(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        if status >= 400 {
            assert_eq!(self.headers["content-type"], "application/problem+json");
        }
        self.body
    }

    pub fn etag(&self) -> &str {
        self.headers["etag"].to_str().unwrap()
    }
}

pub fn description() -> Value {
    json!({
        "id": "ms", "name": "Musterstadt", "project": "musterstadt", "system": "prod", "reconcile_every_days": 0,
        "sap": {"base_url": "https://sap.example.com"}, "delivery": {"url": "https://loader.example.com"},
        "secrets": {"sap": "sap", "loader": "loader", "control_plane": "control-plane"},
    })
}

/// Of the run at 06:00 in Berlin on that day of March.
pub fn manifest(day: u8, object: &str, status: &str) -> Value {
    let at = |day: u8| format!("2026-03-{day:02}T05:00:00Z");
    json!({
        "data_handler_id": "ms", "run_id": format!("run-{day}"), "object": object, "status": status,
        "started_at": at(day), "watermark_from": at(day - 1), "watermark_to": at(day), "received": 10, "stored": 10,
    })
}

pub fn merged(mut base: Value, changes: Value) -> Value {
    base.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    base
}

/// One field of each item, joined by spaces.
pub fn column(items: &[Value], field: &str) -> String {
    items.iter().map(|item| item[field].as_str().unwrap_or("-")).collect::<Vec<_>>().join(" ")
}

#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(180), "it never came about");
        std::thread::sleep(Duration::from_millis(20));
    }
}
