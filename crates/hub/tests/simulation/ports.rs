//! One hub's process, and the store and the target as it sees them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use duebridge_engine::Moved;
use duebridge_engine::store::{Lease, MemoryStore, Record, Store, StoreError, WriteBatch};
use duebridge_engine::target::{Answer, Batch, Target};
use duebridge_model::Model;
use duebridge_targets::ApiFormat;
use duebridge_testkit::ManualThreads;
use serde_json::{Value, json};

use super::universe::Universe;
use crate::config::Config;
use crate::leases::TTL;
use crate::pool::{Handlers, HubDependencies, Pool, Pools};

const MODEL: &str = r#"
raw.head.fields = { id = "text", name = "text", gone = "boolean" }
raw.line.fields = { id = "text", line = "text", price = "integer", gone = "boolean" }

[items.order]
key = ["number"]
from.head = { key = ["id"], delete = "gone", set = { name = "name" } }
from.line = { key = ["id"], collect.lines = { key = ["line"], delete = "gone", set = { line = "line", price = "price" } } }

[rows]
orders = { from = "order", id = "number", fields = { name = "name" } }
lines = { from = "order", each = "lines", id = "join('/', number, line)", fields = { price = "price" }, part_of.orders = "number" }
"#;

thread_local!(static COMPILED: Model = Model::compile("orders", MODEL).unwrap());

type Stored<T> = Result<T, StoreError>;

pub struct Process {
    universe: Arc<Universe>,
    threads: ManualThreads,
    dead: AtomicBool,
}

/// A hub that runs.
pub struct Hub {
    pub pool: Arc<Pool>,
    process: Arc<Process>,
}

impl Hub {
    /// With the settings as they are now, and perhaps another batch size. No call fails during the start.
    pub fn start(universe: &Arc<Universe>, moved: Option<Moved>) -> Result<Self, String> {
        universe.state().batch_size = universe.rng().choice([1, 2, 1000]).unwrap();
        Self::join(universe, moved)
    }

    /// Hubs that run at the same time have the same batch size. With a smaller one, a hub would cut a batch that is still
    /// on its way from the other, and the promise ends there (docs/guarantees.md).
    fn join(universe: &Arc<Universe>, moved: Option<Moved>) -> Result<Self, String> {
        let process = Arc::new(Process {
            universe: universe.clone(),
            threads: ManualThreads::default(),
            dead: false.into(),
        });
        let url = universe.state().url();
        let targets = if universe.state().is_taken_out { json!([]) } else { json!(["shop"]) };
        let config: Config = serde_json::from_value(json!({
            "max_composition_size": universe.rng().choice([1, 3, 1000]),
            "pools": {"orders": {"targets": targets}},
            "targets": {"shop": {"url": url, "batch_size": universe.state().batch_size}},
        }))
        .unwrap();
        let shop = Arc::new(Shop { process: process.clone(), url });
        let dependencies = HubDependencies {
            store: process.clone(),
            outbox: universe.outbox.clone(),
            clock: universe.clock.clone(),
            threads: Arc::new(process.threads.clone()),
            connect: Arc::new(move |target| {
                Ok((Arc::new(ApiFormat::new(&target.delivery().api)), shop.clone()))
            }),
            signal: Arc::default(),
            handlers: Handlers::default(),
            sqlite: None,
            spool: std::env::temp_dir(),
        };
        let pools = universe.calmly(|| {
            let pools = COMPILED.with(|model| Pools::open(&config, model, &dependencies))?;
            pools.follow_addresses(moved).map(|()| pools)
        });
        Ok(Self { pool: pools.map_err(|error| error.to_string())?.all.remove(0), process })
    }

    pub fn is_dead(&self) -> bool {
        self.process.dead.load(Ordering::Relaxed)
    }

    pub fn compose(&self) {
        if let Ok(Some(held)) = self.pool.items.lease.if_free() {
            self.pool.compositions.compose(&held).ok();
        }
    }

    /// As the schedule does it: only if the target says that it has work.
    pub fn publish(&self) {
        for target in self.pool.publications.targets(None).filter(|target| target.has_work().unwrap_or(false))
        {
            if let Ok(Some(held)) = target.lease.if_free() {
                target.deliver(&held, false).ok();
            }
        }
    }
}

impl Process {
    /// `None` if the call has failed, before or after its effect.
    fn call<T>(&self, port: &str, odds_against: u32, effect: impl FnOnce() -> T) -> Option<T> {
        let universe = &self.universe;
        let odds = universe.state().odds * odds_against;
        let failure =
            if odds > 0 && universe.rng().u32(..odds) == 0 { universe.rng().u8(..6) } else { u8::MAX };
        match failure {
            _ if self.dead.load(Ordering::Relaxed) => return None,
            0 => {
                universe.met(&format!("{port}_error_before"));
                return None;
            }
            1 => {
                universe.met("other_hub_composed");
                universe.calmly(|| Hub::join(universe, None).unwrap().compose());
            }
            2 => {
                universe.met("other_hub_overtook");
                universe.clock.advance(TTL * 2);
                let other = Hub::join(universe, None).unwrap();
                universe.calmly(|| (other.compose(), other.publish()));
            }
            _ => {}
        }
        let result = effect();
        match failure {
            3 | 4 => universe.met(&format!("{port}_error_after")),
            5 => {
                universe.met("death");
                self.dead.store(true, Ordering::Relaxed);
            }
            _ => return Some(result),
        }
        None
    }

    fn store<T>(&self, odds_against: u32, call: impl FnOnce(&MemoryStore) -> Stored<T>) -> Stored<T> {
        if self.universe.rng().u8(..3) == 0 && self.threads.run_one() {
            self.universe.met("background_work_ran_early");
        }
        let result = self.call("store", odds_against, || call(&self.universe.store));
        result.unwrap_or_else(|| Err(StoreError::Unavailable("the medium failed".to_owned())))
    }
}

/// Reads are many, and a failure means less there.
const READ: u32 = 10;

impl Store for Process {
    fn get_many(&self, space: &str, keys: &[&str], found: &mut dyn FnMut(usize, &[u8])) -> Stored<()> {
        self.store(READ, |store| store.get_many(space, keys, found))
    }

    fn scan(&self, space: &str, prefix: &str, after: Option<&str>, limit: usize) -> Stored<Vec<Record>> {
        self.store(READ, |store| store.scan(space, prefix, after, limit))
    }

    fn write(&self, lease: Option<&Lease>, writes: &WriteBatch) -> Stored<()> {
        self.store(1, |store| store.write(lease, writes))
    }

    fn swap(&self, space: &str, key: &str, expected: Option<&[u8]>, new: Option<&[u8]>) -> Stored<bool> {
        self.store(1, |store| store.swap(space, key, expected, new))
    }

    fn is_atomic(&self) -> bool {
        true
    }

    fn acquire(&self, lease: &Lease, ttl: Duration) -> Stored<bool> {
        self.store(READ, |store| store.acquire(lease, ttl))
    }

    fn take_over(&self, lease: &Lease, ttl: Duration) -> Stored<bool> {
        self.store(READ, |store| store.take_over(lease, ttl))
    }

    fn renew(&self, lease: &Lease, ttl: Duration) -> Stored<()> {
        self.store(READ, |store| store.renew(lease, ttl))
    }

    fn release(&self, lease: &Lease) -> Stored<()> {
        self.store(READ, |store| store.release(lease))
    }
}

/// A target that honours idempotency keys, and takes no line without its order.
struct Shop {
    process: Arc<Process>,
    url: String,
}

impl Shop {
    fn apply(&self, batch: &Batch<'_>) {
        let mut state = self.process.universe.state();
        if let Some(first) = state.applied.insert(format!("{} {}", self.url, batch.key), batch.body.to_vec())
        {
            return assert_eq!(first, batch.body, "one key came with two bodies");
        }
        let body: Value = serde_json::from_slice(batch.body).unwrap();
        state.journal.push(format!("{} gets {} {body}", self.url, batch.object));
        let rows = state.systems.entry(self.url.clone()).or_default();
        for row in body["rows"].as_array().unwrap() {
            let id = row["id"].as_str().unwrap();
            let name = format!("{}/{id}", batch.object);
            drop(if row["deleted"] == true { rows.remove(&name) } else { rows.insert(name, row.clone()) });
        }
        for line in rows.keys().filter_map(|name| name.strip_prefix("lines/")) {
            assert!(rows.contains_key(&format!("orders/{}", &line[..1])), "the line {line} has no order");
        }
    }
}

impl Target for Shop {
    fn send(&self, batch: &Batch<'_>) -> Answer {
        match self.process.call("target", 1, || self.apply(batch)) {
            Some(()) => Answer::Accepted { accepted: batch.rows, rejected: Vec::new() },
            None => Answer::Unavailable { error: "the connection was cut".to_owned() },
        }
    }
}
