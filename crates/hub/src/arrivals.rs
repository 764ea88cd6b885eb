//! Whether loads are still arriving in a pool.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::signal::lock;

/// A sender of many files starts the next request within this time.
const GAP: Duration = Duration::from_millis(100);

#[derive(Clone, Default)]
pub(crate) struct Arrivals(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    under_way: usize,
    last_ended: Option<Instant>,
}

/// A request counts as under way until this is dropped.
pub(crate) struct Arriving(Arrivals);

impl Arrivals {
    pub(crate) fn begin(&self) -> Arriving {
        lock(&self.0).under_way += 1;
        Arriving(self.clone())
    }

    pub(crate) fn go_on(&self) -> bool {
        let state = lock(&self.0);
        state.under_way > 0 || state.last_ended.is_some_and(|time| time.elapsed() < GAP)
    }
}

impl Drop for Arriving {
    fn drop(&mut self) {
        let mut state = lock(&self.0.0);
        state.under_way -= 1;
        state.last_ended = Some(Instant::now());
    }
}
