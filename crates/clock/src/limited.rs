use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::Clock;

/// A clock with an end, past which it does not sleep. Every client is given a clock, so this hands a Lambda's
/// deadline down to each request and each wait.
pub struct LimitedClock {
    pub clock: Arc<dyn Clock>,
    pub end: Timestamp,
}

impl Clock for LimitedClock {
    fn now(&self) -> Timestamp {
        self.clock.now()
    }

    fn sleep(&self, duration: Duration) {
        self.clock.sleep(self.time_left().unwrap_or(duration).min(duration));
    }

    fn time_left(&self) -> Option<Duration> {
        Some(self.end.duration_since(self.now()).try_into().unwrap_or_default())
    }
}
