//! One writer at a time, among this hub's threads and among hubs.

use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use duebridge_engine::Settings;
use duebridge_engine::store::{Lease, Store};

use crate::calendar::Calendar;
use crate::error::{Error, Result};
use crate::signal::lock;

/// How long a killed hub's work waits before another takes it over.
pub(crate) const TTL: Duration = Duration::from_secs(10);
pub(crate) const RENEWAL: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(20);

pub(crate) struct Leases {
    store: Arc<dyn Store>,
    /// Threads queue here, so that only one of them asks the store.
    turns: Mutex<HashMap<String, Turn>>,
    freed: Condvar,
}

#[derive(Default)]
struct Turn {
    taken: bool,
    waiting: usize,
    lease: Option<Lease>,
}

/// Is renewed until it is dropped.
pub(crate) struct Held<'a> {
    leases: &'a Leases,
    pub lease: Lease,
}

impl Held<'_> {
    /// For a pipeline that writes under this lease.
    pub(crate) fn settings(&self, calendar: &Calendar) -> Settings {
        Settings::new(self.lease.clone(), TTL, calendar.clock.clone(), calendar.today())
    }
}

/// The right to do one kind of work, such as composing one pool.
#[derive(Clone)]
pub(crate) struct NamedLease {
    leases: Arc<Leases>,
    name: String,
    work: &'static str,
}

impl NamedLease {
    pub(crate) fn wait(&self) -> Result<Held<'_>> {
        self.leases.acquire(&self.name, PATIENCE)?.ok_or(Error::Busy(self.work))
    }

    /// Yields to any request that waits for it.
    pub(crate) fn if_free(&self) -> Result<Option<Held<'_>>> {
        self.leases.acquire(&self.name, Duration::ZERO)
    }
}

impl Leases {
    pub(crate) fn new(store: Arc<dyn Store>) -> Self {
        Self { store, turns: Mutex::default(), freed: Condvar::new() }
    }

    /// `work` says what a holder does, for the error of one who has waited in vain.
    pub(crate) fn named(self: &Arc<Self>, name: String, work: &'static str) -> NamedLease {
        NamedLease { leases: self.clone(), name, work }
    }

    fn acquire(&self, name: &str, patience: Duration) -> Result<Option<Held<'_>>> {
        let start = Instant::now();
        if !self.take_turn(name, patience) {
            return Ok(None);
        }
        let holder = format!("{}-{:032x}", std::process::id(), fastrand::u128(..));
        let held = Held { leases: self, lease: Lease { name: name.to_owned(), holder } };
        while !self.store.acquire(&held.lease, TTL)? {
            if start.elapsed() >= patience {
                return Ok(None);
            }
            std::thread::sleep(POLL);
        }
        lock(&self.turns).entry(name.to_owned()).or_default().lease = Some(held.lease.clone());
        Ok(Some(held))
    }

    fn take_turn(&self, name: &str, patience: Duration) -> bool {
        let mut turns = lock(&self.turns);
        let turn = turns.entry(name.to_owned()).or_default();
        if patience.is_zero() && turn.waiting > 0 {
            return false;
        }
        turn.waiting += 1;
        let waited = self.freed.wait_timeout_while(turns, patience, |turns| turns[name].taken);
        let mut turns = waited.unwrap_or_else(PoisonError::into_inner).0;
        let turn = turns.entry(name.to_owned()).or_default();
        turn.waiting -= 1;
        !std::mem::replace(&mut turn.taken, true)
    }

    pub(crate) fn renew_all(&self) {
        let held: Vec<Lease> = lock(&self.turns).values().filter_map(|turn| turn.lease.clone()).collect();
        for lease in held {
            // A holder that has lost its lease learns so from its next write.
            if let Err(error) = self.store.renew(&lease, TTL) {
                tracing::debug!(%error, "a lease was not renewed");
            }
        }
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        if let Err(error) = self.leases.store.release(&self.lease) {
            tracing::warn!(%error, "a lease was not released, and will expire");
        }
        if let Some(turn) = lock(&self.leases.turns).get_mut(&self.lease.name) {
            (turn.taken, turn.lease) = (false, None);
        }
        self.leases.freed.notify_all();
    }
}
