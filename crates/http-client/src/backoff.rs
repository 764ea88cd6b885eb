use std::time::Duration;

use duebridge_clock::Clock;
use duebridge_config::Retry;
use jiff::Timestamp;

use crate::Response;

/// The waits between the attempts of one request: about 1, 2, 4, ... seconds, or what the server asks for,
/// and never more than `max_wait_seconds` each.
pub struct Backoff<'a> {
    retry: &'a Retry,
    clock: &'a dyn Clock,
    attempts: u32,
    /// What the clock had left when the current attempt began.
    time_left: Option<Duration>,
    is_out_of_time: bool,
    interrupted: Option<&'a dyn Fn() -> bool>,
    waited: Duration,
}

impl<'a> Backoff<'a> {
    pub fn new(retry: &'a Retry, clock: &'a dyn Clock) -> Self {
        Self {
            retry,
            clock,
            attempts: 1,
            time_left: clock.time_left(),
            is_out_of_time: false,
            interrupted: None,
            waited: Duration::ZERO,
        }
    }

    /// Ends a wait, and the attempts, as soon as `interrupted` says so.
    pub fn unless(self, interrupted: &'a dyn Fn() -> bool) -> Self {
        Self { interrupted: Some(interrupted), ..self }
    }

    /// Shortens the next wait by the time that has passed since then.
    pub fn count_as_waited(&mut self, since: Timestamp) {
        self.waited = self.clock.now().duration_since(since).try_into().unwrap_or_default();
    }

    /// The number of the current attempt, from 1.
    pub fn attempts(&self) -> u32 {
        self.attempts
    }

    /// Whether the attempts have ended early, because the clock has no time left for another.
    pub fn is_out_of_time(&self) -> bool {
        self.is_out_of_time
    }

    /// After a failed attempt: waits and says true, or says false at once if that was the last.
    pub fn again(&mut self, reply: Option<&Response>) -> bool {
        if self.attempts >= self.retry.attempts {
            return false;
        }
        let now = self.clock.now();
        let longest = self.retry.max_wait();
        // Seeded from the clock, so that a simulated run repeats exactly.
        let jitter = fastrand::Rng::with_seed(now.as_nanosecond() as u64).f64();
        let own =
            Duration::from_secs(1 << (self.attempts - 1).min(20)).min(longest).mul_f64(0.5 + jitter / 2.0);
        let asked = reply.and_then(|reply| retry_after(reply, now)).unwrap_or_default();
        let wait = own.max(asked).min(longest).saturating_sub(std::mem::take(&mut self.waited));
        if let Some((before, left)) = self.time_left.zip(self.clock.time_left()) {
            // The next attempt may well take as long as this one did.
            self.is_out_of_time = left <= wait + before.saturating_sub(left);
            if self.is_out_of_time {
                return false;
            }
        }
        tracing::debug!(attempt = self.attempts, status = reply.map(|reply| reply.status), ?wait, "retrying");
        match self.interrupted {
            Some(interrupted) if !self.clock.sleep_unless(wait, interrupted) => return false,
            Some(_) => {}
            None => self.clock.sleep(wait),
        }
        self.attempts += 1;
        self.time_left = self.clock.time_left();
        true
    }
}

/// The wait that a reply asks for.
pub fn retry_after(reply: &Response, now: Timestamp) -> Option<Duration> {
    let value = reply.header("retry-after")?.trim();
    if let Ok(seconds) = value.parse() {
        return Duration::try_from_secs_f64(seconds).ok();
    }
    let then = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value).ok()?;
    then.duration_since(now).try_into().ok()
}
