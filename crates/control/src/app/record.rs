use duebridge_config::{DesiredState, Status, check_id};
use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use crate::db::{Sql, params};
use crate::error::{Error, Result};
use crate::findings::Finding;
use crate::history::RunBrief;

/// A data handler's record, with its health.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Handler {
    #[serde(flatten)]
    pub record: DesiredState,
    /// What a draft needs before it can be deployed.
    pub missing: Vec<&'static str>,
    /// The gravest first.
    pub findings: Vec<Finding>,
    /// Up to 14, newest first.
    #[serde(skip)]
    pub recent_runs: Vec<RunBrief>,
}

impl Handler {
    pub(super) fn new(record: DesiredState, findings: Vec<Finding>, recent_runs: Vec<RunBrief>) -> Self {
        Self { missing: record.missing(), record, findings, recent_runs }
    }

    pub fn status(&self) -> Status {
        self.record.status.unwrap_or_default()
    }

    pub(crate) fn revision(&self) -> u64 {
        self.record.revision.unwrap_or_default()
    }

    /// None while the schedule is off.
    pub(crate) fn next_run(&self, now: Timestamp) -> Option<Timestamp> {
        self.status().schedule_is_on().then(|| self.record.schedule.next_after(now))?
    }
}

pub(super) fn read_record(sql: Sql, id: &str) -> Result<DesiredState> {
    let record =
        sql.one("SELECT record FROM control_handlers WHERE id = $1", params![id], |row| row.json(0))?;
    record.ok_or_else(|| no_such_handler(id))
}

pub(super) fn no_such_handler(id: &str) -> Error {
    let named = check_id(id).map_or(String::new(), |()| format!(" `{id}`"));
    Error::NotFound(format!("there is no such data handler{named}; GET /api/data-handlers lists them"))
}
