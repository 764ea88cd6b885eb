//! All that outlives a process: SAP, the Loader, the stored state, the control plane and the time.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use duebridge_clock::{Clock, ManualClock};
use duebridge_engine::store::{MemoryArchive, MemoryStore};
use duebridge_sandbox::{Changes, Links, Sandbox, Shape, Utility};
use fastrand::Rng;
use jiff::civil::Date;
use jiff::{SignedDuration, Timestamp};

use super::checks::Past;
use super::control::ControlPlane;
use super::handler::Handler;
use crate::world::START;

pub const ZONE: &str = "Europe/Berlin";

pub struct Universe {
    /// The true time, which SAP's dates and the store's leases follow.
    pub time: Arc<ManualClock>,
    pub store: Arc<MemoryStore>,
    pub raw: MemoryArchive,
    pub outbox: MemoryArchive,
    /// Of a collector on one machine.
    pub folder: MemoryArchive,
    /// With `Visible`, deltas alone must keep the Loader right.
    pub changes: Changes,
    /// How far the collector's clock is off.
    skew: Mutex<SignedDuration>,
    rng: Mutex<Rng>,
    sandbox: Mutex<Sandbox>,
    handler: Mutex<Handler>,
    control: Mutex<ControlPlane>,
    past: Mutex<Past>,
    journal: Mutex<Journal>,
}

#[derive(Default)]
pub struct Journal {
    pub lines: Vec<String>,
    pub runs: u32,
    occurred: BTreeMap<String, u64>,
}

/// A failed check leaves a lock poisoned, and the journal is wanted then most of all.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn day(time: Timestamp) -> Date {
    time.in_tz(ZONE).unwrap().date()
}

impl Universe {
    pub fn new(seed: u64) -> Arc<Self> {
        let mut rng = Rng::with_seed(seed);
        let shape = Shape::new(seed, START, rng.usize(3..16));
        let is_realistic = seed.is_multiple_of(2);
        let mut sandbox =
            Sandbox::new(if is_realistic { Utility::realistic(&shape) } else { Utility::seeded(&shape) });
        sandbox.sap.options.page_cap = rng.choice([4, 5000, 5000, 5000]).unwrap();
        sandbox.sap.options.links = rng.choice([Links::None, Links::Relative, Links::BackEnd]).unwrap();
        let quirks = &mut sandbox.sap.options.quirks;
        (quirks.ignores_company_code, quirks.refuses_or_across_fields) = (seed % 7 == 3, seed % 9 == 4);
        let changes = if rng.bool() { Changes::Visible } else { Changes::All };
        let time = Arc::new(ManualClock::new(START.at(6, 0, 0, 0).in_tz(ZONE).unwrap().timestamp()));
        let (store, atomic) = (MemoryStore::with_clock(time.clone()), rng.bool());
        let handler = Handler::draw(&mut rng, &sandbox, changes);
        let universe = Self {
            store: Arc::new(if atomic { store } else { store.non_atomic() }),
            raw: MemoryArchive::new(),
            outbox: MemoryArchive::new(),
            folder: MemoryArchive::new(),
            time,
            changes,
            skew: Mutex::default(),
            rng: rng.into(),
            sandbox: sandbox.into(),
            handler: handler.into(),
            control: Mutex::default(),
            past: Mutex::default(),
            journal: Mutex::default(),
        };
        universe.met(if atomic { "atomic_store" } else { "non_atomic_store" });
        if universe.sandbox().sap.options.quirks.ignores_company_code {
            universe.met("filter_ignored");
        }
        universe.met(if is_realistic { "locks_and_debits" } else { "plain_invoices" });
        universe.handler().introduce(&universe);
        universe.remember_sap();
        Arc::new(universe)
    }

    /// A generator for one decision.
    pub fn rng(&self) -> Rng {
        lock(&self.rng).fork()
    }

    pub fn one_in(&self, times: u32) -> bool {
        self.rng().u32(..times) == 0
    }

    pub fn sandbox(&self) -> MutexGuard<'_, Sandbox> {
        lock(&self.sandbox)
    }

    pub fn handler(&self) -> MutexGuard<'_, Handler> {
        lock(&self.handler)
    }

    pub fn control(&self) -> MutexGuard<'_, ControlPlane> {
        lock(&self.control)
    }

    pub fn past(&self) -> MutexGuard<'_, Past> {
        lock(&self.past)
    }

    pub fn journal(&self) -> MutexGuard<'_, Journal> {
        lock(&self.journal)
    }

    pub fn skew(&self) -> MutexGuard<'_, SignedDuration> {
        lock(&self.skew)
    }

    pub fn log(&self, line: String) {
        self.journal().lines.push(line);
    }

    /// Notes that a kind of fault or circumstance has really occurred.
    pub fn met(&self, kind: &str) {
        self.log(format!("* {kind}"));
        *self.journal().occurred.entry(kind.to_owned()).or_default() += 1;
    }

    pub fn occurred(&self) -> BTreeMap<String, u64> {
        let mut all = self.sandbox().faults.fired().clone();
        all.extend(self.journal().occurred.clone());
        all
    }

    pub fn change_sap(&self, change: impl FnOnce(&mut Utility)) {
        self.sandbox().utility.set_today(day(self.time.now()));
        change(&mut self.sandbox().utility);
        self.remember_sap();
    }

    pub fn do_business(&self, events: usize) {
        self.change_sap(|sap| {
            self.log(format!("SAP on {}: {:?}", sap.today(), sap.work(events, self.changes)))
        });
    }
}

/// The collector's clock.
impl Clock for Universe {
    fn now(&self) -> Timestamp {
        self.time.now() + *self.skew()
    }

    fn sleep(&self, duration: Duration) {
        self.time.advance(duration);
    }
}
