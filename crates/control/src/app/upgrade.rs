//! The part of a migration that SQL cannot do. It goes in steps, each of which is a transaction, and a start
//! that is cut short goes on with it the next time.

use duebridge_config::Status;

use super::briefs::note_old_run;
use super::events::{Change, Event};
use super::locked::{HandlerWriter, LockedHandler};
use super::outcomes::follow_objects;
use super::runs::reports_of_run;
use super::secret::find_token;
use crate::Pause;
use crate::db::params;
use crate::error::Result;

pub(super) fn finish(writer: &HandlerWriter) -> Result<()> {
    let first = |select| writer.db.read(|sql| sql.one(select, &[], |row| row.get::<String>(0)));
    while let Some(id) = first("SELECT id FROM control_handlers WHERE pause IS NULL LIMIT 1")? {
        writer.change(&id, upgrade_handler)?;
    }
    while let Some(id) = first("SELECT handler FROM control_runs WHERE brief IS NULL LIMIT 1")? {
        writer.change(&id, upgrade_some_runs)?;
    }
    Ok(())
}

fn upgrade_handler(locked: &mut LockedHandler) -> Result<()> {
    locked.summary.schedule_changed_at = locked.record.updated_at;
    if locked.status() == Status::Paused {
        let select = "SELECT body FROM control_events WHERE handler = $1 ORDER BY seq DESC";
        let events: Vec<Event> = locked.sql.all(select, params![&locked.record.id], |row| row.json(0))?;
        let began = events.into_iter().find(|event| matches!(event.change, Change::StatusChanged { .. }));
        let (since, by) = began.map_or((locked.now, String::new()), |event| (event.at, event.actor));
        locked.summary.pause = Some(Pause { since, by, ..Pause::default() });
    }
    // A token that was pasted for a secret's name keeps its id, so that it can be found and revoked.
    let mut record = serde_json::to_string(&locked.record)?;
    while let Some(token) = find_token(&record) {
        let id = record[token.clone()].split('_').nth(1).unwrap_or_default().to_owned();
        record.replace_range(token, &format!("revoke-token-{id:.12}"));
    }
    locked.record = serde_json::from_str(&record)?;
    follow_objects(locked)
}

fn upgrade_some_runs(locked: &mut LockedHandler) -> Result<()> {
    let id = locked.record.id.clone();
    let select =
        "SELECT run_id FROM control_runs WHERE handler = $1 AND brief IS NULL ORDER BY run_at LIMIT 1000";
    for run_id in locked.sql.all(select, params![&id], |row| row.get::<String>(0))? {
        let reports = reports_of_run(locked.sql, &id, &run_id)?;
        note_old_run(locked, &reports)?;
    }
    Ok(())
}
