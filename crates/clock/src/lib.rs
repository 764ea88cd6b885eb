//! The time of day and waiting, behind a trait so that the demo and the simulation can set them.

mod limited;
mod manual;

use std::time::Duration;

use jiff::Timestamp;

pub use limited::LimitedClock;
pub use manual::ManualClock;

/// The time of day, which may step back, and waiting.
pub trait Clock: Send + Sync {
    fn now(&self) -> Timestamp;
    fn sleep(&self, duration: Duration);

    /// How long requests and waits may still take, in a process that is killed at a known time.
    fn time_left(&self) -> Option<Duration> {
        None
    }

    /// Sleeps in short steps, and asks `interrupted` around each. Says whether it slept to the end.
    fn sleep_unless(&self, duration: Duration, interrupted: &dyn Fn() -> bool) -> bool {
        let mut left = duration;
        while !interrupted() {
            if left.is_zero() {
                return true;
            }
            let step = left.min(Duration::from_millis(250));
            self.sleep(step);
            left -= step;
        }
        false
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    fn sleep(&self, duration: Duration) {
        std::thread::sleep(duration);
    }
}
