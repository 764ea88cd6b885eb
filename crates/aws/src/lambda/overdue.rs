//! Whether the schedule has asked for a run that has not delivered, as a metric for the alarm.
//!
//! CloudWatch cannot count in a cron's intervals, which differ from day to day and may be longer than any alarm's
//! period. So the stack works it out, and the alarm also takes the metric's absence for a yes.

use duebridge_collector::{Host, RunError};
use duebridge_config::Schedule;
use duebridge_engine::Error;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// In the bucket, so that it is neither restored with the table nor waits for its conversion.
const RECORD: &str = "watch/settled.json";
const FORMAT: u32 = 1;
/// For a schedule that starts late, and for a run that ends just after the next tick.
const GRACE: SignedDuration = SignedDuration::from_mins(15);

/// Up to this time, the schedule is owed no run.
#[derive(Serialize, Deserialize)]
struct Settled {
    format: u32,
    at: Timestamp,
    schedule: Schedule,
}

impl Settled {
    /// A run that is still at work has until the tick after its own.
    fn is_overdue(&self, now: Timestamp, is_running: bool) -> bool {
        self.schedule.after(self.at).nth(is_running.into()).is_some_and(|due| now.duration_since(due) > GRACE)
    }
}

/// Notes that a run has delivered, or was skipped because the handler is paused.
pub(super) fn settle(host: &Host) -> Result<(), RunError> {
    let settled = Settled { format: FORMAT, at: host.clock.now(), schedule: host.config.schedule.clone() };
    Ok(host.raw.put(RECORD, &serde_json::to_vec(&settled)?)?)
}

pub(super) fn is_overdue(host: &Host, schedule_is_on: bool, is_running: bool) -> Result<bool, RunError> {
    let Some(bytes) = host.raw.get(RECORD)? else { return settle(host).map(|()| false) };
    let (settled, now): (Settled, _) = (serde_json::from_slice(&bytes)?, host.clock.now());
    Error::check_format("the time of the last delivery", settled.format, FORMAT)?;
    let has_ticked = settled.schedule.next_after(settled.at).is_some_and(|tick| tick <= now);
    // A tick that passes while the schedule is off is owed to nobody. A new schedule counts from now, once the old
    // one has had its last run.
    let is_void =
        if schedule_is_on { !has_ticked && settled.schedule != host.config.schedule } else { has_ticked };
    if is_void {
        return settle(host).map(|()| false);
    }
    Ok(settled.is_overdue(now, is_running))
}

/// A line of the log in CloudWatch's embedded metric format, which needs no permission and no network path of its own.
pub(super) fn metric(stack: &str, is_overdue: bool, now: Timestamp) -> Value {
    let metrics =
        json!([{"Namespace": "Duebridge", "Dimensions": [["Stack"]], "Metrics": [{"Name": "Overdue"}]}]);
    json!({
        "_aws": {"Timestamp": now.as_millisecond(), "CloudWatchMetrics": metrics},
        "Stack": stack,
        "Overdue": u8::from(is_overdue),
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use duebridge_clock::ManualClock;
    use duebridge_config::DesiredState;
    use duebridge_engine::store::{MemoryArchive, MemoryStore};
    use duebridge_sandbox::{Sandbox, Utility};

    use super::*;

    struct Stack(Host, Arc<ManualClock>);

    impl Stack {
        /// It runs at 06:00 on weekdays, and has last delivered on Friday the 4th.
        fn new() -> Self {
            let config =
                Sandbox::new(Utility::empty(jiff::civil::Date::ZERO)).collector_config("http://127.0.0.1:1");
            let mut config = DesiredState::from_json(config).unwrap();
            config.schedule = Schedule { cron: "0 6 * * 1-5".into(), time_zone: "UTC".into() };
            let (format, archive) =
                (duebridge_targets::format(&config.delivery), Arc::new(MemoryArchive::new()));
            let clock = Arc::new(ManualClock::new("2026-12-04T06:10:00Z".parse().unwrap()));
            let host = Host::new(
                config,
                Arc::new(MemoryStore::new()),
                archive.clone(),
                archive,
                format,
                clock.clone(),
            );
            settle(&host).unwrap();
            Self(host, clock)
        }

        fn is_overdue(&self, day_and_time: &str, schedule_is_on: bool, is_running: bool) -> bool {
            self.1.set(format!("2026-12-{day_and_time}:00Z").parse().unwrap());
            is_overdue(&self.0, schedule_is_on, is_running).unwrap()
        }
    }

    #[test]
    fn a_weekend_is_quiet_and_a_run_that_has_not_started_or_was_aborted_is_missed_after_a_quarter_of_an_hour()
    {
        let stack = Stack::new();
        let overdue =
            ["06T12:00", "07T06:14", "07T06:16", "20T00:00"].map(|at| stack.is_overdue(at, true, false));
        assert_eq!(overdue, [false, false, true, true]);
        settle(&stack.0).unwrap();
        assert!(!stack.is_overdue("20T00:02", true, false));
    }

    #[test]
    fn a_run_that_is_at_work_has_the_whole_interval() {
        let stack = Stack::new();
        assert_eq!(["08T05:59", "08T06:16"].map(|at| stack.is_overdue(at, true, true)), [false, true]);
    }

    #[test]
    fn ticks_while_the_schedule_is_off_are_not_owed() {
        let stack = Stack::new();
        assert!(!stack.is_overdue("09T12:00", false, false));
        assert_eq!(["09T12:02", "10T06:16"].map(|at| stack.is_overdue(at, true, false)), [false, true]);
    }

    #[test]
    fn a_new_schedule_has_no_ticks_in_the_past_and_hides_no_missed_run() {
        for (changed_at, was_missed) in [("04T12:00", false), ("07T12:00", true)] {
            let mut stack = Stack::new();
            stack.0.config.schedule.cron = "0 8 * * *".into();
            assert_eq!(stack.is_overdue(changed_at, true, false), was_missed);
        }
    }
}
