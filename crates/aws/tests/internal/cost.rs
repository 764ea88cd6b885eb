//! Counts what each kind of run would be billed for. It needs no moto, and so can take a large utility's size.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use duebridge_clock::{Clock, ManualClock};
use duebridge_collector::{Flags, Host, Next, RunRequest};
use duebridge_config::DesiredState;
use duebridge_engine::store::{Archive, MemoryArchive, StoreError};
use duebridge_http_client::{Method, Request, Response, Transport, TransportError};
use duebridge_sandbox::{Answer, Changes, Sandbox, Shape, Utility};
use duebridge_secrets::{LoaderSecret, SapSecret};
use duebridge_source_odata::Client;
use duebridge_targets::{ApiFormat, ApiTarget};

use super::fake_dynamo::FakeDynamo;
use crate::Aws;

const ORIGIN: &str = "http://127.0.0.1:1";
/// The module's default.
const SHARDS: u8 = 16;
const WRITE_UNITS: &str = "DynamoDB write units";

type Bill = BTreeMap<&'static str, u64>;

struct Peers(Mutex<Sandbox>);

impl Transport for Peers {
    fn call(&self, request: &Request<'_>) -> Result<Response, TransportError> {
        let method = if request.method == Method::Get { "GET" } else { "POST" };
        let mut headers = request.headers.to_vec();
        headers.retain(|(name, _)| !name.eq_ignore_ascii_case("accept-encoding"));
        match self.0.lock().unwrap().handle(method, request.url, &headers, request.body).answer {
            Answer::Whole(reply) => Ok(Response::new(reply.status, reply.headers, reply.body)),
            _ => panic!("the sandbox has no faults set"),
        }
    }
}

#[derive(Default)]
struct Bucket {
    blobs: MemoryArchive,
    requests: AtomicU64,
}

impl Bucket {
    fn request(&self) -> &MemoryArchive {
        self.requests.fetch_add(1, Ordering::Relaxed);
        &self.blobs
    }
}

impl Archive for Bucket {
    fn put(&self, name: &str, bytes: &[u8]) -> Result<(), StoreError> {
        self.request().put(name, bytes)
    }

    fn get(&self, name: &str) -> Result<Option<Vec<u8>>, StoreError> {
        self.request().get(name)
    }

    fn delete(&self, name: &str) -> Result<(), StoreError> {
        self.request().delete(name)
    }

    fn list(&self, prefix: &str, after: Option<&str>, limit: usize) -> Result<Vec<String>, StoreError> {
        self.request().list(prefix, after, limit)
    }
}

struct Stack {
    peers: Arc<Peers>,
    dynamo: Arc<FakeDynamo>,
    bucket: Arc<Bucket>,
    clock: Arc<ManualClock>,
    host: Host,
}

impl Stack {
    fn new(items: usize) -> Self {
        let (clock, dynamo, bucket) =
            (super::clock(), Arc::new(FakeDynamo::new(0)), Arc::<Bucket>::default());
        let today = clock.now().in_tz("UTC").unwrap().date();
        let mut sandbox = Sandbox::new(Utility::realistic(&Shape::new(1, today, items)));
        sandbox.loader.options.keep_rows = false;
        let mut config = DesiredState::from_json(sandbox.collector_config(ORIGIN)).unwrap();
        config.deep_reconcile_every_days = 0;
        let sap = SapSecret::parse("sap", &sandbox.sap_secret(ORIGIN).to_string()).unwrap();
        let loader = LoaderSecret::parse("loader", &Sandbox::loader_secret().to_string()).unwrap();
        let peers = Arc::new(Peers(sandbox.into()));
        let sap = Client::new(&config.sap, &config.retry, sap, peers.clone(), clock.clone()).unwrap();
        let loader =
            ApiTarget::new(&config.delivery, &config.retry, loader, peers.clone(), clock.clone()).unwrap();
        let store =
            crate::dynamo::open(Aws::stand_in(dynamo.clone(), clock.clone(), None), "state", SHARDS).unwrap();
        let format = Arc::new(ApiFormat::new(&config.delivery.api));
        let host = Host {
            sap: Some(Arc::new(sap)),
            loader: Some(Arc::new(loader)),
            overlap: None,
            slice: usize::MAX,
            ..Host::new(config, Arc::new(store), bucket.clone(), bucket.clone(), format, clock.clone())
        };
        Self { peers, dynamo, bucket, clock, host }
    }

    fn after_a_day(&self) -> &Self {
        self.peers.0.lock().unwrap().utility.advance(Changes::Visible);
        self.clock.advance(std::time::Duration::from_hours(24));
        self
    }

    fn run(&self, flags: Flags) -> Bill {
        let (request, mut next, mut steps) = (RunRequest::new(self.clock.now(), flags), Next::Report, 0);
        while next != Next::Done {
            let mut host = Host { only: Some(next), ..self.host.clone() };
            host.sap.take_if(|_| next != Next::Collect);
            (next, steps) = (duebridge_collector::step(&host, &request, None).unwrap(), steps + 1);
        }
        let sandbox = self.peers.0.lock().unwrap();
        assert!(
            sandbox.utility.open_totals(&[]) == sandbox.loader.open_totals(),
            "the Loader differs from SAP"
        );
        let manifests = duebridge_collector::manifests(&*self.host.store, &request.id).unwrap();
        let used = std::mem::take(&mut self.dynamo.0.lock().unwrap().used);
        eprintln!("{}: write units by keyspace: {:?}", request.id, used.writes);
        Bill::from([
            (WRITE_UNITS, used.writes.values().sum()),
            ("DynamoDB read units", used.reads),
            ("DynamoDB requests", used.requests),
            // Each invocation reads the desired state.
            ("S3 requests", self.bucket.requests.swap(0, Ordering::Relaxed) + steps),
            ("Lambda invocations", steps + 1),
            ("Rows delivered", manifests.iter().map(|manifest| manifest.stored + manifest.refreshed).sum()),
        ])
    }
}

#[test]
#[ignore = "run by cargo xtask bench aws-units"]
fn count_what_each_kind_of_run_is_billed_for() {
    let number =
        |name| -> u64 { std::env::var(name).expect("run by `cargo xtask bench aws-units`").parse().unwrap() };
    let (items, days) = (number("DUEBRIDGE_TEST_ITEMS"), number("DUEBRIDGE_TEST_DAYS"));
    let mut stack = Stack::new(items as usize);
    let first = stack.run(Flags::default());
    let table_bytes = stack.dynamo.bytes();
    let ordinary: Vec<Bill> = (0..days).map(|_| stack.after_a_day().run(Flags::default())).collect();
    let deep = stack.after_a_day().run(Flags { reconcile: true, ..Flags::default() });
    stack.host.config.reconcile_every_days = 0;
    let delta = stack.after_a_day().run(Flags::default());

    println!(
        "| {items} items | First run | A day's delta alone | A day's run, mean of {days} | Deep reconciliation | A month |"
    );
    println!("|---|--:|--:|--:|--:|--:|");
    for (name, first) in &first {
        let daily = ordinary.iter().map(|bill| bill[name]).sum::<u64>() / days;
        let month = 26 * daily + 4 * deep[name];
        println!("| {name} | {first} | {} | {daily} | {} | {month} |", delta[name], deep[name]);
    }
    println!("After the first run the table holds {} bytes an item.", table_bytes / items);
    let per_item = first[WRITE_UNITS] as f64 / items as f64;
    let verdict = if per_item <= 1.0 { "met" } else { "MISSED" };
    println!("Write units of the first run for each item: {per_item:.2} (goal: at most 1.00, {verdict})");
}
