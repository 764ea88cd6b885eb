//! The hub's own threads: a composer for each pool, a publisher for each of its targets, and housekeeping.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::config::Trigger;
use crate::error::Result;
use crate::leases::RENEWAL;
use crate::pool::{Pool, Pools};
use crate::report::Reporter;
use crate::signal::{News, Signal, lock};
use crate::target::PoolTarget;

/// How soon work that another hub has left is noticed.
const POLL: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// While more loads follow a large one, composing waits up to this long, so that it can take them side by side.
const GATHER: Duration = Duration::from_secs(10);
/// While a backlog is being composed, publishing waits up to this long, so that an item that the backlog
/// changes several times is sent once.
const CATCH_UP: Duration = Duration::from_secs(30);
const CLEAN_UP: Duration = Duration::from_secs(3600);
/// For a request to a target that is under way at a shutdown. Its batch stays in the outbox.
const GRACE: Duration = Duration::from_secs(10);

/// When a thread's next step is due.
enum NextStep {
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
    pub(crate) fn start(pools: &Pools, reporter: Option<Reporter>) -> std::io::Result<Self> {
        let (alive, running) = channel();
        let schedule = Self { signal: pools.signal.clone(), running: running.into() };
        let leases = pools.leases.clone();
        schedule.spawn("leases", News::Loaded, &alive, move || {
            leases.renew_all();
            Ok(NextStep::After(RENEWAL))
        })?;
        if let Some(mut reporter) = reporter {
            let all = pools.all.clone();
            schedule
                .spawn("report", News::Loaded, &alive, move || reporter.step(&all).map(NextStep::After))?;
        }
        for pool in &pools.all {
            let cleaned = pool.clone();
            let clean_up = move || cleaned.clean_up.run().map(|()| NextStep::After(CLEAN_UP));
            schedule.spawn("clean-up", News::Loaded, &alive, clean_up)?;
            let replayed = pool.clone();
            let resume = move || replayed.replays.resume().map(|()| NextStep::After(POLL));
            schedule.spawn("replay", News::Loaded, &alive, resume)?;
            if pool.config.compose == Trigger::Auto {
                let pool = pool.clone();
                let mut state = Composing::default();
                schedule.spawn("compose", News::Loaded, &alive, move || state.step(&pool))?;
            }
            for index in (0..pool.publications.targets.len()).filter(|_| pool.config.publish == Trigger::Auto)
            {
                let pool = pool.clone();
                let mut state = Publishing::default();
                schedule.spawn("publish", News::Composed, &alive, move || {
                    state.step(&pool, &pool.publications.targets[index])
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
        mut step: impl FnMut() -> Result<NextStep> + Send + 'static,
    ) -> std::io::Result<()> {
        let (signal, alive) = (self.signal.clone(), alive.clone());
        let run = move || {
            let mut pause = Duration::ZERO;
            while !signal.is_stopping() {
                let seen = signal.count(news);
                // A handler's panic must not end the thread in silence.
                let next = catch_unwind(AssertUnwindSafe(&mut step)).unwrap_or(Ok(NextStep::Retry));
                let next = next.unwrap_or_else(|error| {
                    tracing::error!(task, %error, "a step failed, and will be tried again");
                    NextStep::Retry
                });
                pause = if let NextStep::Retry = next {
                    (pause * 2).clamp(POLL, LONGEST_PAUSE)
                } else {
                    Duration::ZERO
                };
                match next {
                    NextStep::Now => {}
                    NextStep::After(time) => signal.wait(time, None),
                    NextStep::OnNews => signal.wait(POLL, Some((news, seen))),
                    NextStep::Retry => signal.wait(pause, None),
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
const LEASE_TAKEN: NextStep = NextStep::After(Duration::from_millis(100));

#[derive(Default)]
struct Composing {
    /// When the queue was first found to hold something, since it was last empty.
    busy_since: Option<Instant>,
    /// A composition has been made since then, so the next follows at once.
    has_begun: bool,
}

impl Composing {
    fn step(&mut self, pool: &Pool) -> Result<NextStep> {
        let compositions = &pool.compositions;
        let Some(oldest) = compositions.queue.loads().next().transpose()? else {
            compositions.catching_up.store(false, Ordering::Relaxed);
            *self = Self::default();
            return Ok(NextStep::OnNews);
        };
        let may_wait = !self.has_begun && self.busy_since.get_or_insert_with(Instant::now).elapsed() < GATHER;
        if may_wait && oldest.is_large() && pool.arrivals.go_on() {
            return Ok(NextStep::After(Duration::from_millis(20)));
        }
        let Some(held) = compositions.items.lease.if_free()? else { return Ok(LEASE_TAKEN) };
        self.has_begun = true;
        if !compositions.queue.is_empty()? {
            compositions.compose_abreast(&held)?;
        }
        Ok(NextStep::Now)
    }
}

#[derive(Default)]
struct Publishing {
    /// The first pass is made in any case, since the model or the settings may have changed.
    started: bool,
    waiting_since: Option<Instant>,
}

impl Publishing {
    fn step(&mut self, pool: &Pool, target: &PoolTarget) -> Result<NextStep> {
        if self.started && !target.has_work()? {
            return Ok(NextStep::OnNews);
        }
        let catching_up =
            pool.config.compose == Trigger::Auto && pool.compositions.catching_up.load(Ordering::Relaxed);
        if catching_up && self.waiting_since.get_or_insert_with(Instant::now).elapsed() < CATCH_UP {
            return Ok(NextStep::OnNews);
        }
        let Some(held) = target.lease.if_free()? else {
            return Ok(LEASE_TAKEN);
        };
        if target.waits_for_replay()? {
            return Ok(NextStep::OnNews);
        }
        let started_at = pool.history.clock.now();
        let delivered = target.deliver(&held, false)?;
        *self = Self { started: true, waiting_since: None };
        let next = if delivered.error.is_some() { NextStep::Retry } else { NextStep::Now };
        if !delivered.is_empty() {
            pool.publications.record([(target.name.clone(), delivered)].into(), started_at)?;
        }
        Ok(next)
    }
}
