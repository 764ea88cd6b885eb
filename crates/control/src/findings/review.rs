use duebridge_config::DesiredState;
use jiff::{SignedDuration, Timestamp};

use super::finding::{Finding, FindingCode};

/// One data handler's findings at one time.
pub(super) struct Review<'a> {
    pub record: &'a DesiredState,
    pub now: Timestamp,
    pub findings: Vec<Finding>,
    /// When time alone may next change the findings.
    pub check_at: Option<Timestamp>,
}

impl Review<'_> {
    pub fn add(&mut self, code: FindingCode, object: Option<&str>, run_id: Option<&str>, message: String) {
        self.findings.push(Finding {
            code,
            severity: code.severity(),
            object: object.map(String::from),
            run_id: run_id.map(String::from),
            message,
            next_step: code.next_step().into(),
            since: self.now,
        });
    }

    /// Whether `wait` has gone by since `start`. If not, the handler is looked at again when it has.
    pub fn has_passed(&mut self, start: Timestamp, wait: SignedDuration) -> bool {
        let Ok(due) = start.checked_add(wait) else { return false };
        if due > self.now {
            self.check_at = Some(self.check_at.map_or(due, |earlier| earlier.min(due)));
        }
        due <= self.now
    }

    pub fn schedule_is_on(&self) -> bool {
        self.record.status.unwrap_or_default().schedule_is_on()
    }

    pub fn local(&self, time: Timestamp) -> String {
        time.to_zoned_datetime(self.record.schedule.zone()).strftime("%Y-%m-%d %H:%M %Z").to_string()
    }
}
