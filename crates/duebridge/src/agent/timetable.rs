//! When the next run is due: at a tick of the schedule, or some time after a failure.

use duebridge_config::Schedule;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

/// The waits after a run's first, second and third failure, in minutes.
const WAITS: [i64; 3] = [5, 15, 60];
/// A last tick further ahead than this is left from a clock that was wrong.
const CLOCK_SLACK: SignedDuration = SignedDuration::from_hours(24);

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Timetable {
    /// The schedule has been followed up to this time.
    followed_until: Option<Timestamp>,
    pub retry_at: Option<Timestamp>,
    /// How many of the waits the last tick's run has used.
    retries: usize,
}

impl Timetable {
    /// Starts from now if nothing is known, or if what is known cannot be right.
    pub(super) fn set_to(&mut self, now: Timestamp) {
        if self.followed_until.is_none_or(|until| until.duration_since(now) >= CLOCK_SLACK) {
            *self = Self { followed_until: Some(now), ..Self::default() };
        }
    }

    pub(super) fn is_due(&self, schedule: &Schedule, now: Timestamp) -> bool {
        self.has_ticked(schedule, now) || self.retry_at.is_some_and(|at| at <= now)
    }

    fn has_ticked(&self, schedule: &Schedule, now: Timestamp) -> bool {
        self.followed_until.and_then(|since| schedule.next_after(since)).is_some_and(|tick| tick <= now)
    }

    /// A new schedule's ticks count from when it was saved. A run that the old one still owed stays due.
    pub(super) fn leave(&mut self, old: &Schedule, changed_at: Timestamp) {
        if self.has_ticked(old, changed_at) {
            (self.retry_at, self.retries) = (Some(changed_at), 0);
        }
        self.followed_until = self.followed_until.max(Some(changed_at));
    }

    /// Nothing that was due by `time` is left to do.
    pub(super) fn settle(&mut self, time: Timestamp) {
        *self = Self { followed_until: self.followed_until.max(Some(time)), ..Self::default() };
    }

    /// The run that was due at `started` has failed at `ended`, in a way that may pass.
    pub(super) fn fail(&mut self, schedule: &Schedule, started: Timestamp, ended: Timestamp) {
        let retries = if self.has_ticked(schedule, started) { 0 } else { self.retries };
        self.settle(started);
        let at = WAITS.get(retries).and_then(|wait| ended.checked_add(SignedDuration::from_mins(*wait)).ok());
        self.retry_at = at.filter(|at| !self.has_ticked(schedule, *at));
        self.retries = retries + 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(time: &str) -> Timestamp {
        format!("2026-03-03T{time}:00Z").parse().unwrap()
    }

    fn schedule(cron: &str) -> Schedule {
        duebridge_config::from_value(serde_json::json!({"cron": cron, "time_zone": "UTC"})).unwrap()
    }

    /// The minutes from 05:00 to 10:00 at which a run starts, if each one fails at once.
    fn starts(cron: &str) -> String {
        let (mut timetable, schedule, mut starts) = (Timetable::default(), schedule(cron), Vec::new());
        for now in (0..300).map(|minute| at("05:00") + SignedDuration::from_mins(minute)) {
            timetable.set_to(now);
            if timetable.is_due(&schedule, now) {
                starts.push(now.strftime("%H:%M").to_string());
                timetable.fail(&schedule, now, now);
            }
        }
        starts.join(" ")
    }

    #[test]
    fn a_failed_run_is_tried_three_more_times_unless_a_tick_comes_first() {
        assert_eq!(starts("0 6 * * *"), "06:00 06:05 06:20 07:20");
        assert_eq!(starts("0 6,7 * * *"), "06:00 06:05 06:20 07:00 07:05 07:20 08:20");
    }

    #[test]
    fn a_new_schedule_has_no_ticks_in_the_past_and_loses_none_of_the_old_one() {
        let (old, new) = (schedule("0 6 * * *"), schedule("0 8,13 * * *"));
        for (followed_until, is_owed) in [("06:00", false), ("05:00", true)] {
            let mut timetable = Timetable::default();
            timetable.set_to(at(followed_until));
            timetable.leave(&old, at("12:00"));
            assert_eq!(timetable.is_due(&new, at("12:01")), is_owed);
            assert!(timetable.is_due(&new, at("13:00")));
        }
    }
}
