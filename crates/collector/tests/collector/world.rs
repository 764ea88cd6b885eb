//! The real collector against the sandbox, without sockets and on a clock of the test's own.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use duebridge_clock::{Clock, ManualClock};
use duebridge_collector::{Ending, Flags, Host, Next, RunReport, RunRequest};
use duebridge_config::DesiredState;
use duebridge_control_api::{Manifest, RunStatus};
use duebridge_engine::store::{Archive, MemoryArchive, MemoryStore, Store, WriteBatch};
use duebridge_http_client::{Method, Request, Response, Transport, TransportError};
use duebridge_sandbox::{Answer, Changes, Sandbox, Shape, Utility};
use duebridge_secrets::{LoaderSecret, SapSecret};
use duebridge_source_odata::Client;
use duebridge_targets::{ApiFormat, ApiTarget};
use jiff::civil::{Date, date};

pub const START: Date = date(2026, 3, 2);
pub const ORIGIN: &str = "http://127.0.0.1:1";

struct Wire(Arc<Mutex<Sandbox>>);

impl Transport for Wire {
    fn call(&self, request: &Request<'_>) -> Result<Response, TransportError> {
        exchange(&mut self.0.lock().unwrap(), request)
    }
}

pub fn exchange(sandbox: &mut Sandbox, request: &Request<'_>) -> Result<Response, TransportError> {
    let method = if request.method == Method::Get { "GET" } else { "POST" };
    let headers: Vec<_> = request
        .headers
        .iter()
        .copied()
        .filter(|(name, _)| !name.eq_ignore_ascii_case("accept-encoding"))
        .collect();
    match sandbox.handle(method, request.url, &headers, request.body).answer {
        Answer::Whole(reply) => Ok(Response::new(reply.status, reply.headers, reply.body)),
        _ => Err(TransportError::Transient("the connection was cut".to_owned())),
    }
}

/// Puts itself in front of the sandbox.
type Proxy = fn(Arc<dyn Transport>) -> Arc<dyn Transport>;

pub struct World {
    sandbox: Arc<Mutex<Sandbox>>,
    pub clock: Arc<ManualClock>,
    pub config: DesiredState,
    pub variant: Option<String>,
    pub store: Arc<dyn Store>,
    pub raw: Arc<MemoryArchive>,
    pub outbox: Arc<MemoryArchive>,
    pub folder: Option<Arc<dyn Archive>>,
    pub proxy: Option<Proxy>,
}

impl World {
    pub fn new(utility: Utility) -> Self {
        let clock = Arc::new(ManualClock::new(morning(utility.today())));
        let sandbox = Sandbox::new(utility);
        let mut config = DesiredState::from_json(sandbox.collector_config(ORIGIN)).unwrap();
        config.retry.attempts = 2;
        Self {
            sandbox: Arc::new(Mutex::new(sandbox)),
            store: Arc::new(MemoryStore::with_clock(clock.clone())),
            raw: Arc::new(MemoryArchive::new()),
            outbox: Arc::new(MemoryArchive::new()),
            folder: None,
            proxy: None,
            variant: None,
            clock,
            config,
        }
    }

    pub fn empty() -> Self {
        Self::new(Utility::empty(START))
    }

    /// One debtor with one open invoice of 100.
    pub fn with_invoice() -> (Self, duebridge_sandbox::AccountId, duebridge_sandbox::ItemId) {
        let world = Self::empty();
        let account = world.sap(|sap| sap.add_debtor("Stadtbad", "1000"));
        let item = world.sap(|sap| sap.invoice(account, "100")).unwrap();
        (world, account, item)
    }

    pub fn fault(&self, fault: duebridge_sandbox::Fault) {
        self.sandbox().faults.add(fault);
    }

    /// For a fault that must meet a certain page: requests side by side arrive in any order.
    pub fn read_in_turn(&mut self) {
        self.config.sap.max_concurrent_requests = 1;
    }

    pub fn mend(&self) {
        self.sandbox().faults.clear();
    }

    pub fn seeded(seed: u64, items: usize) -> Self {
        Self::new(Utility::seeded(&Shape::new(seed, START, items)))
    }

    pub fn sandbox(&self) -> MutexGuard<'_, Sandbox> {
        self.sandbox.lock().unwrap()
    }

    pub fn sap<T>(&self, change: impl FnOnce(&mut Utility) -> T) -> T {
        change(&mut self.sandbox().utility)
    }

    /// A day of business.
    pub fn advance(&self, changes: Changes) {
        self.sap(|utility| utility.advance(changes));
        self.pass_days(0);
    }

    /// Days on which nothing happens.
    pub fn pass_days(&self, days: i64) {
        let today = self.sap(|utility| {
            utility.set_today(utility.today() + jiff::Span::new().days(days));
            utility.today()
        });
        self.clock.set(morning(today));
    }

    /// The queries for this entity set that SAP gets during `work`, decoded.
    pub fn queries(&self, set: &str, work: impl FnOnce()) -> Vec<String> {
        let before = self.sandbox().sap.requests().back().map(|request| request.number);
        work();
        let sandbox = self.sandbox();
        let asked = sandbox.sap.requests().iter().filter(|it| Some(it.number) > before && it.object == set);
        asked.map(|request| request.query.replace("%20", " ").replace("%24", "$")).collect()
    }

    pub fn wire(&self) -> Arc<dyn Transport> {
        self.proxy.unwrap_or(|wire| wire)(Arc::new(Wire(self.sandbox.clone())))
    }

    pub fn host(&self) -> Host {
        let (config, wire) = (&self.config, self.wire());
        let format = Arc::new(ApiFormat::new(&config.delivery.api));
        let mut host = Host::new(
            config.clone(),
            self.store.clone(),
            self.raw.clone(),
            self.outbox.clone(),
            format,
            self.clock.clone(),
        );
        let sap = SapSecret::parse("sap", &self.sandbox().sap_secret(ORIGIN).to_string()).unwrap();
        let loader = LoaderSecret::parse("loader", &Sandbox::loader_secret().to_string()).unwrap();
        host.sap = Some(Arc::new(
            Client::new(&config.sap, &config.retry, sap, wire.clone(), self.clock.clone()).unwrap(),
        ));
        host.loader = Some(Arc::new(
            ApiTarget::new(&config.delivery, &config.retry, loader, wire, self.clock.clone()).unwrap(),
        ));
        host.variant_file = self.variant.clone();
        host.folder = self.folder.clone();
        host
    }

    pub fn request(&self, flags: Flags) -> RunRequest {
        self.clock.advance(Duration::from_secs(60));
        RunRequest::new(self.clock.now(), flags)
    }

    pub fn attempt(&self, flags: Flags) -> RunReport {
        duebridge_collector::run(&self.host(), &self.request(flags))
    }

    /// A run that must deliver.
    #[track_caller]
    pub fn run_with(&self, flags: Flags) -> Run {
        let report = self.attempt(flags);
        assert_eq!(report.ending, Ending::Delivered);
        self.checked(report.manifests)
    }

    #[track_caller]
    pub fn run(&self) -> Run {
        self.run_with(Flags::default())
    }

    /// A run that must fail, with its error.
    #[track_caller]
    pub fn fail(&self) -> (Run, String) {
        let report = self.attempt(Flags::default());
        let Ending::Failed(error) = report.ending else { panic!("the run did not fail") };
        assert!(report.manifests.iter().any(|manifest| manifest.status == RunStatus::Failed));
        (Run(report.manifests), error.to_string())
    }

    /// A run by four hosts that each do one stage, and have no time for more than one chunk.
    #[track_caller]
    pub fn run_in_steps(&self) -> Run {
        self.run_in_steps_on(&self.host())
    }

    #[track_caller]
    pub fn run_in_steps_on(&self, whole: &Host) -> Run {
        let (request, mut next) = (self.request(Flags::default()), Next::Report);
        while next != Next::Done {
            let mut host = Host { only: Some(next), overlap: None, heartbeat: false, ..whole.clone() };
            host.sap.take_if(|_| next != Next::Collect);
            host.loader.take_if(|_| next != Next::Deliver);
            next = duebridge_collector::step(&host, &request, Some(self.clock.now())).unwrap();
        }
        self.checked(duebridge_collector::manifests(&*self.store, &request.id).unwrap())
    }

    #[track_caller]
    fn checked(&self, manifests: Vec<Manifest>) -> Run {
        assert_eq!(manifests.len(), self.config.objects.len());
        for manifest in &manifests {
            assert!(manifest.status == RunStatus::Delivered && manifest.adds_up(), "{manifest:#?}");
        }
        assert!(self.sandbox().loader.violations().is_empty(), "{:?}", self.sandbox().loader.violations());
        Run(manifests)
    }

    #[track_caller]
    pub fn assert_in_step(&self) {
        let codes: Vec<&str> = self.config.company_codes.iter().map(String::as_str).collect();
        let diff = self.sandbox().diff(&codes);
        diff.assert_empty();
    }

    /// Has the next runs use a variant that differs from the bundled one by these lines.
    pub fn extend_variant(&mut self, lines: &str) {
        self.config.variant = "variant.toml".to_owned();
        self.variant = Some(format!("extends = 's4-fica'\n{lines}"));
    }

    /// The reasons for which the Loader has this open item blocked, with spaces between them.
    #[track_caller]
    pub fn reasons(&self, item: impl ToString) -> String {
        let row = self.row("open_items", item);
        let reasons = row["dunning_block_reasons"].as_array().expect("the Loader lacks the row");
        assert_eq!(row["dunning_blocked"], !reasons.is_empty());
        reasons.iter().map(|reason| reason.as_str().unwrap()).collect::<Vec<_>>().join(" ")
    }

    pub fn row(&self, object: &str, id: impl ToString) -> serde_json::Value {
        self.sandbox().loader.row(object, &id.to_string()).unwrap_or_default()
    }
}

/// What makes a store hold exactly what this one holds now.
pub struct Backup(WriteBatch);

impl Backup {
    pub fn of(store: &MemoryStore) -> Self {
        let mut writes = WriteBatch::default();
        for space in store.spaces() {
            let group = writes.then(&space);
            store
                .scan(&space, "", None, usize::MAX)
                .unwrap()
                .iter()
                .for_each(|(key, value)| group.put(key, value));
        }
        Self(writes)
    }

    /// How many of its records the other lacks, or has with another value.
    pub fn records_beyond(&self, other: &Self) -> usize {
        self.records().difference(&other.records()).count()
    }

    fn records(&self) -> BTreeSet<(&str, &str, Option<&[u8]>)> {
        let groups = self.0.groups();
        groups.flat_map(|it| it.sorted().into_iter().map(|(key, value)| (it.space(), key, value))).collect()
    }

    pub fn restore(&self, store: &MemoryStore) {
        let mut deletes = WriteBatch::default();
        for space in store.spaces() {
            let group = deletes.then(&space);
            store.scan(&space, "", None, usize::MAX).unwrap().iter().for_each(|(key, _)| group.delete(key));
        }
        store.write(None, &deletes).and_then(|()| store.write(None, &self.0)).unwrap();
    }
}

fn morning(day: Date) -> jiff::Timestamp {
    day.at(6, 0, 0, 0).in_tz("Europe/Berlin").unwrap().timestamp()
}

#[derive(Debug)]
pub struct Run(pub Vec<Manifest>);

impl std::ops::Index<&str> for Run {
    type Output = Manifest;

    fn index(&self, object: &str) -> &Manifest {
        self.0.iter().find(|manifest| manifest.object == object).unwrap()
    }
}

impl Run {
    pub fn stored(&self) -> u64 {
        self.0.iter().map(|manifest| manifest.stored).sum()
    }

    /// The counts that are not zero, as in "received 2, merged 1, stored 1".
    pub fn counts(&self, object: &str) -> String {
        let m = &self[object];
        let names =
            ["received", "carried", "merged", "stored", "unchanged", "held", "rejected", "rejected_local"];
        let counts =
            [m.received, m.carried, m.merged, m.stored, m.unchanged, m.held, m.rejected, m.rejected_local];
        let named = names.into_iter().zip(counts).filter(|(_, count)| *count > 0);
        named.map(|(name, count)| format!("{name} {count}")).collect::<Vec<_>>().join(", ")
    }
}
