//! The hub's own threads: a composer for each pool, a publisher for each of its targets, and housekeeping.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use crate::config::Trigger;
use crate::error::Result;
use crate::leases::RENEWAL;
use crate::outlet::Outlet;
use crate::pool::{Pool, Shared};
use crate::signal::{News, Signal, lock};

/// How soon work that another hub has left is noticed.
const POLL: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// While a backlog is being composed, publishing waits up to this long, so that an item that the backlog
/// changes several times is sent once.
const CATCH_UP: Duration = Duration::from_secs(30);
const CLEAN_UP: Duration = Duration::from_secs(3600);
/// For a request to a target that is under way at a shutdown. Its batch stays in the outbox.
const GRACE: Duration = Duration::from_secs(10);

/// When a thread's next step is due.
enum Next {
    Now,
    After(Duration),
    /// Or after [`POLL`].
    OnNews,
    /// After a pause that grows with each failure.
    Retry,
}

/// Dropping it stops the threads.
pub(crate) struct Schedule {
    signal: Arc<Signal>,
    /// Each thread holds a sender until it ends.
    running: Mutex<Receiver<()>>,
}

impl Schedule {
    pub(crate) fn start(shared: &Arc<Shared>, pools: &[Arc<Pool>]) -> std::io::Result<Self> {
        let (alive, running) = channel();
        let schedule = Self { signal: shared.signal.clone(), running: running.into() };
        let leases = shared.clone();
        schedule.spawn("leases", News::Loaded, &alive, move || {
            leases.leases.renew_all();
            Ok(Next::After(RENEWAL))
        })?;
        for pool in pools {
            let (cleaned, composed) = (pool.clone(), pool.clone());
            let clean_up = move || cleaned.clean_up(Timestamp::now()).map(|()| Next::After(CLEAN_UP));
            schedule.spawn("clean-up", News::Loaded, &alive, clean_up)?;
            if pool.config.compose == Trigger::Auto {
                schedule.spawn("compose", News::Loaded, &alive, move || compose(&composed))?;
            }
            for index in (0..pool.outlets.len()).filter(|_| pool.config.publish == Trigger::Auto) {
                let (pool, mut state) = (pool.clone(), Publishing::default());
                schedule.spawn("publish", News::Composed, &alive, move || {
                    state.step(&pool, &pool.outlets[index])
                })?;
            }
        }
        Ok(schedule)
    }

    fn spawn(
        &self,
        task: &'static str,
        news: News,
        alive: &Sender<()>,
        mut step: impl FnMut() -> Result<Next> + Send + 'static,
    ) -> std::io::Result<()> {
        let (signal, alive) = (self.signal.clone(), alive.clone());
        let run = move || {
            let mut pause = Duration::ZERO;
            while !signal.is_stopping() {
                let seen = signal.count(news);
                // A handler's panic must not end the thread in silence.
                let next = catch_unwind(AssertUnwindSafe(&mut step)).unwrap_or(Ok(Next::Retry));
                let next = next.unwrap_or_else(|error| {
                    tracing::error!(task, %error, "a step failed, and will be tried again");
                    Next::Retry
                });
                pause = if let Next::Retry = next {
                    (pause * 2).clamp(POLL, LONGEST_PAUSE)
                } else {
                    Duration::ZERO
                };
                match next {
                    Next::Now => {}
                    Next::After(time) => signal.wait(time, None),
                    Next::OnNews => signal.wait(POLL, Some((news, seen))),
                    Next::Retry => signal.wait(pause, None),
                }
            }
            drop((step, alive));
        };
        std::thread::Builder::new().name(task.into()).spawn(run).map(drop)
    }
}

impl Drop for Schedule {
    fn drop(&mut self) {
        self.signal.stop();
        // Nothing is ever sent, so this ends with the last thread.
        let _ = lock(&self.running).recv_timeout(GRACE);
    }
}

/// Whoever has the lease may be about to end without having seen the latest work.
const LEASE_TAKEN: Next = Next::After(Duration::from_millis(100));

fn compose(pool: &Pool) -> Result<Next> {
    if !pool.has_queue()? {
        pool.catching_up.store(false, Ordering::Relaxed);
        return Ok(Next::OnNews);
    }
    let Some(held) = pool.shared.leases.if_free(&pool.items_lease())? else { return Ok(LEASE_TAKEN) };
    if pool.has_queue()? {
        pool.compose(&held)?;
    }
    Ok(Next::Now)
}

#[derive(Default)]
struct Publishing {
    /// The first pass is made in any case, since the model or the settings may have changed.
    started: bool,
    waiting_since: Option<Instant>,
}

impl Publishing {
    fn step(&mut self, pool: &Pool, outlet: &Outlet) -> Result<Next> {
        if self.started && !pool.has_work(outlet)? {
            return Ok(Next::OnNews);
        }
        let catching_up = pool.config.compose == Trigger::Auto && pool.catching_up.load(Ordering::Relaxed);
        if catching_up && self.waiting_since.get_or_insert_with(Instant::now).elapsed() < CATCH_UP {
            return Ok(Next::OnNews);
        }
        let Some(held) = pool.shared.leases.if_free(&pool.outlet_lease(outlet))? else {
            return Ok(LEASE_TAKEN);
        };
        let started_at = Timestamp::now();
        let delivered = pool.deliver(outlet, &held, false)?;
        *self = Self { started: true, waiting_since: None };
        let next = if delivered.error.is_some() { Next::Retry } else { Next::Now };
        if !delivered.is_empty() {
            pool.record_publication([(outlet.name.clone(), delivered)].into(), started_at)?;
        }
        Ok(next)
    }
}
