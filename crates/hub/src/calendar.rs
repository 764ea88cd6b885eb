//! The time and the day, as one pool sees them.

use std::sync::Arc;

use duebridge_clock::Clock;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

#[derive(Clone)]
pub(crate) struct Calendar {
    pub clock: Arc<dyn Clock>,
    pub zone: TimeZone,
}

impl Calendar {
    pub(crate) fn today(&self) -> Date {
        self.zone.to_datetime(self.clock.now()).date()
    }

    pub(crate) fn days_ago(&self, days: u32) -> Timestamp {
        let age = jiff::SignedDuration::from_hours(24 * i64::from(days));
        self.clock.now().checked_sub(age).unwrap_or(Timestamp::MIN)
    }
}
