//! A data handler's row, locked for one change.

use duebridge_config::{DesiredState, Status, Trigger, check_id, next_status};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{App, Change, Event, Handler, random_hex};
use crate::db::{Sql, params};
use crate::error::{Error, Result};
use crate::findings::Review;
use crate::history::{RunBrief, Summary};
use crate::{Actor, Finding};

pub(super) struct LockedHandler<'a> {
    pub sql: &'a mut dyn Sql,
    pub now: Timestamp,
    pub record: DesiredState,
    pub summary: Summary,
    pub recent_runs: Vec<RunBrief>,
    findings: Vec<Finding>,
    notifies: bool,
}

pub(super) fn no_such_handler(id: &str) -> Error {
    let named = check_id(id).map_or(String::new(), |()| format!(" `{id}`"));
    Error::NotFound(format!("there is no such data handler{named}; GET /api/data-handlers lists them"))
}

impl App {
    /// The only way in which a handler changes. Its status, findings, events and webhooks are written
    /// together, and no other change of it comes between the read and the write.
    pub(super) fn change<T>(
        &self,
        id: &str,
        work: impl FnOnce(&mut LockedHandler<'_>) -> Result<T>,
    ) -> Result<(T, Handler)> {
        self.db.write(|sql| {
            let mut locked = self.lock(sql, id)?;
            let value = work(&mut locked)?;
            Ok((value, locked.save()?))
        })
    }

    pub(super) fn lock<'a>(&self, sql: &'a mut dyn Sql, id: &str) -> Result<LockedHandler<'a>> {
        let select = "SELECT record, summary, recent_runs, findings FROM control_handlers WHERE id = $1";
        let row = sql.lock_one(select, params![id])?.ok_or_else(|| no_such_handler(id))?;
        Ok(LockedHandler {
            sql,
            now: self.now(),
            record: row.json(0)?,
            summary: row.json(1)?,
            recent_runs: row.json(2)?,
            findings: row.json(3)?,
            notifies: self.webhook.is_some(),
        })
    }

    /// Stores the findings that have come with time alone, so that their webhooks fire. The server calls
    /// this all the time; reads do not depend on it. Gives the number of handlers looked at, up to 100.
    pub(crate) fn sweep(&self) -> Result<usize> {
        let select = "SELECT id FROM control_handlers WHERE check_at <= $1 ORDER BY check_at LIMIT 100";
        let due = self.db.read(|sql| sql.query(select, params![self.now()]))?;
        due.iter().try_for_each(|row| self.change(row.text(0), |_| Ok(())).map(drop))?;
        Ok(due.len())
    }
}

impl LockedHandler<'_> {
    pub(super) fn status(&self) -> Status {
        self.record.status.unwrap_or_default()
    }

    pub(super) fn apply(&mut self, actor: &Actor, trigger: Trigger) -> Result<()> {
        let (from, to) = (self.status(), next_status(self.status(), trigger)?);
        if from == to {
            return Ok(());
        }
        self.record.status = Some(to);
        if to.schedule_is_on() && !from.schedule_is_on() {
            self.summary.scheduled_since = Some(self.now);
            self.summary.began_at.get_or_insert(self.now);
        }
        Event::record(self.sql, &self.record.id, actor, self.now, Change::StatusChanged { from, to })?;
        self.notify("status_changed", json!({"from": from, "to": to}))
    }

    pub(super) fn notify(&mut self, kind: &str, details: Value) -> Result<()> {
        if !self.notifies {
            return Ok(());
        }
        let id = format!("msg_{}", random_hex(16)?);
        let body = json!({
            "id": id, "type": kind, "timestamp": self.now, "data_handler_id": self.record.id,
            "status": self.status(), "revision": self.record.revision, "data": details,
        });
        let insert = "INSERT INTO control_webhooks (id, claimed_until, body) VALUES ($1, 0, $2)";
        self.sql.query(insert, params![&id, &body.to_string()]).map(drop)
    }

    pub(super) fn save(mut self) -> Result<Handler> {
        let before = std::mem::take(&mut self.findings);
        let Review { findings, check_at, .. } =
            Review::of(&self.record, &self.summary, &self.recent_runs, &before, self.now);
        for (kind, these, others) in
            [("finding_cleared", &before, &findings), ("finding_appeared", &findings, &before)]
        {
            for finding in these.iter().filter(|finding| !others.iter().any(|other| other.is_same(finding))) {
                self.notify(kind, json!(finding))?;
            }
        }
        self.sql.query(
            "UPDATE control_handlers SET variant = $2, check_at = $3, record = $4, findings = $5, \
             recent_runs = $6, summary = $7 WHERE id = $1",
            params![
                &self.record.id,
                &self.record.variant,
                check_at,
                &serde_json::to_string(&self.record)?,
                &serde_json::to_string(&findings)?,
                &serde_json::to_string(&self.recent_runs)?,
                &serde_json::to_string(&self.summary)?,
            ],
        )?;
        Ok(Handler::new(self.record, findings, self.recent_runs))
    }
}
