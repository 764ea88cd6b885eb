//! Wakes the hub's threads when there is work, and when the hub stops.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use duebridge_clock::Clock;
use jiff::Timestamp;

use crate::error::{Error, Result};

/// What these mutexes guard stays sound when a holder panics.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum News {
    Loaded,
    Composed,
}

#[derive(Default)]
pub struct Signal {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    counts: [u64; 2],
    /// The server answers its last requests. They end sooner if they send nothing more.
    closing: bool,
    stopping: bool,
}

impl Signal {
    pub(crate) fn announce(&self, news: News) {
        lock(&self.state).counts[news as usize] += 1;
        self.changed.notify_all();
    }

    pub(crate) fn count(&self, news: News) -> u64 {
        lock(&self.state).counts[news as usize]
    }

    pub(crate) fn stop(&self) {
        lock(&self.state).stopping = true;
        self.changed.notify_all();
    }

    pub(crate) fn close(&self) {
        lock(&self.state).closing = true;
    }

    pub(crate) fn is_closing(&self) -> bool {
        lock(&self.state).closing
    }

    /// Ends long work that would hold up a shutdown.
    pub(crate) fn check_open(&self) -> Result<()> {
        if self.is_closing() { Err(Error::Unfinished("the hub is stopping".into())) } else { Ok(()) }
    }

    pub(crate) fn is_stopping(&self) -> bool {
        lock(&self.state).stopping
    }

    /// Waits until the hub stops, the time is up, or there has been more of some news than was seen.
    pub(crate) fn wait(&self, time: Duration, seen: Option<(News, u64)>) {
        let quiet = |state: &mut State| {
            !state.stopping && seen.is_none_or(|(news, count)| state.counts[news as usize] == count)
        };
        drop(self.changed.wait_timeout_while(lock(&self.state), time, quiet));
    }
}

/// The system's clock, except that no pause between two attempts holds up a shutdown.
impl Clock for Signal {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    fn sleep(&self, duration: Duration) {
        self.wait(duration, None);
    }
}
