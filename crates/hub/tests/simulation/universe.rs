//! All that outlives a hub: the store, the settings, the targets and the time.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use duebridge_clock::ManualClock;
use duebridge_engine::store::{MemoryArchive, MemoryStore};
use fastrand::Rng;
use serde_json::Value;

use crate::signal::lock;

/// By `object/id`.
pub type Rows = BTreeMap<String, Value>;

pub struct Universe {
    pub clock: Arc<ManualClock>,
    pub store: MemoryStore,
    pub outbox: Arc<MemoryArchive>,
    rng: Mutex<Rng>,
    state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    pub journal: Vec<String>,
    pub occurred: BTreeMap<String, u64>,
    /// One call in so many fails. None does while it is zero.
    pub odds: u32,
    pub is_taken_out: bool,
    pub batch_size: usize,
    /// The system that the target's `url` names.
    pub system: usize,
    /// What each system holds.
    pub systems: BTreeMap<String, Rows>,
    /// The body of each batch that was applied, by its key.
    pub applied: BTreeMap<String, Vec<u8>>,
    /// The naive fold of all that the hubs have acknowledged.
    pub expected: Rows,
}

impl State {
    pub fn url(&self) -> String {
        format!("https://system-{}.example", self.system)
    }
}

impl Universe {
    pub fn new(seed: u64) -> Arc<Self> {
        let clock = Arc::new(ManualClock::new("2026-03-02T06:00:00Z".parse().unwrap()));
        let store = MemoryStore::with_clock(clock.clone());
        let outbox = Arc::new(MemoryArchive::new());
        Arc::new(Self { clock, store, outbox, rng: Rng::with_seed(seed).into(), state: Mutex::default() })
    }

    /// A generator for one decision.
    pub fn rng(&self) -> Rng {
        lock(&self.rng).fork()
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub fn log(&self, line: String) {
        self.state().journal.push(line);
    }

    pub fn met(&self, kind: &str) {
        self.log(format!("* {kind}"));
        *self.state().occurred.entry(kind.to_owned()).or_default() += 1;
    }

    /// Runs something while no call fails.
    pub fn calmly<T>(&self, work: impl FnOnce() -> T) -> T {
        let odds = std::mem::take(&mut self.state().odds);
        let result = work();
        self.state().odds = odds;
        result
    }
}
