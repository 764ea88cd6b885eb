//! Handing a data handler to its pipeline and its collector, pausing it, and ending it.

use duebridge_config::rules::one_line;
use duebridge_config::{DesiredState, Invalid, Status, Trigger, check_http_url};
use duebridge_control_api::Mapping;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::events::{AUDIT, Change, Event};
use super::hubs::refuse_hub;
use super::locked::{HandlerWriter, LockedHandler};
use super::record::{Handler, for_collectors, read_record};
use super::request_log::end_open_requests;
use super::rollout::Rollout;
use super::secret::check_no_token;
use super::tokens::revoke_all_of;
use super::variant_versions::{Stored, stored_version, version_in_use};
use crate::db::{Database, params};
use crate::error::{Error, Result};
use crate::{Action, Actor, Pause, Role};

const FURTHEST_END: SignedDuration = SignedDuration::from_hours(366 * 24);

pub struct Lifecycle {
    pub(super) db: Database,
    pub(super) writer: HandlerWriter,
    pub(crate) public_url: Option<String>,
}

impl Lifecycle {
    /// A valid `--config`. `reached_at` is the address that the caller used, for want of a public one.
    pub fn desired_state(&self, actor: &Actor, id: &str, reached_at: &str) -> Result<DesiredState> {
        actor.may_on(Action::ReadDesiredState, id)?;
        let url = self.public_url.as_deref().unwrap_or(reached_at);
        let deployable = |record: &DesiredState| match record.missing() {
            missing if missing.is_empty() => check_http_url(url, record.allow_http).map_err(Error::PublicUrl),
            missing => Err(Error::Incomplete { missing }),
        };
        let mut state = self.db.read(|sql| read_record(sql, id))?;
        deployable(&state)?;
        if actor.role == Role::Pipeline && state.status == Some(Status::Draft) {
            let ((), handler) = self.writer.change(id, |locked| {
                deployable(&locked.record)?;
                locked.apply(actor, Trigger::PipelineRead)
            })?;
            state = handler.record;
        }
        Ok(DesiredState {
            control_plane_url: Some(url.into()),
            status: state.status.map(for_collectors),
            ..state
        })
    }

    /// An employee's pause, resume or retirement, or a pipeline's report.
    pub fn set_status(&self, actor: &Actor, id: &str, status: Status) -> Result<Handler> {
        actor.may_on(Action::SetStatus, id)?;
        let trigger = match actor.role {
            Role::Employee if status == Status::Paused => return self.pause(actor, id, None, None),
            Role::Employee => Trigger::EmployeeSets(status),
            _ => Trigger::PipelineReports(status),
        };
        let ((), mut handler) = self.writer.change(id, |locked| {
            locked.apply(actor, trigger)?;
            if status == Status::Retired {
                release(locked, actor)?;
            }
            Ok(())
        })?;
        if actor.may(Action::Read).is_err() {
            handler.findings.clear();
            handler.recent_runs.clear();
            handler.pause = None;
        }
        Ok(handler)
    }

    /// Ends the pause with this [stamp](Pause::stamp), and no other.
    pub(crate) fn resume(&self, actor: &Actor, id: &str, seen: Option<&str>) -> Result<()> {
        actor.may_on(Action::Edit, id)?;
        let resume = |locked: &mut LockedHandler| {
            // A second click, or a colleague who was quicker, leaves what was asked for.
            if locked.status().schedule_is_on() {
                return Ok(());
            }
            require_pause(locked, seen)?;
            locked.apply(actor, Trigger::EmployeeSets(Status::Active))
        };
        self.writer.change(id, resume).map(drop)
    }

    /// With a reason or an end, it also replaces those of a pause that is under way.
    pub fn pause(
        &self,
        actor: &Actor,
        id: &str,
        reason: Option<String>,
        until: Option<Timestamp>,
    ) -> Result<Handler> {
        self.pause_over(actor, id, reason, until, None)
    }

    /// `seen` is the [stamp](Pause::stamp) of the pause that the person was shown.
    pub(crate) fn pause_over(
        &self,
        actor: &Actor,
        id: &str,
        reason: Option<String>,
        until: Option<Timestamp>,
        seen: Option<&str>,
    ) -> Result<Handler> {
        actor.may_on(Action::Edit, id)?;
        let ((), handler) = self.writer.change(id, |locked| {
            refuse_hub(locked)?;
            let mut faults = Invalid::default();
            if let Some(reason) = &reason {
                faults.check("reason", one_line(reason, 300).and_then(|()| check_no_token(reason)));
            }
            let ahead = until.map(|until| until.duration_since(locked.now));
            let is_near = ahead.is_none_or(|ahead| ahead.is_positive() && ahead <= FURTHEST_END);
            faults.require(is_near, "until", "must be in the future, and within a year");
            faults.into_result()?;

            if locked.summary.pause.as_ref().is_none_or(|it| (&it.reason, it.until) != (&reason, until)) {
                require_pause(locked, seen)?;
            }
            let before = locked.summary.pause.take();
            let since = before.as_ref().map_or(locked.now, |before| before.since);
            locked.summary.pause =
                Some(Pause { since, by: actor.name.clone(), reason: reason.clone(), until });
            match before.filter(|_| reason.is_some() || until.is_some()) {
                None => locked.apply(actor, Trigger::EmployeeSets(Status::Paused)),
                Some(before) if (&before.reason, before.until) == (&reason, until) => Ok(()),
                Some(_) => {
                    Event::record(locked.sql, id, actor, locked.now, Change::PauseChanged { reason, until })
                }
            }
        })?;
        Ok(handler)
    }

    /// Leaves nothing that a later handler with the same id could inherit.
    pub(crate) fn delete_draft(&self, actor: &Actor, id: &str) -> Result<()> {
        actor.may_on(Action::Edit, id)?;
        self.db.write(|sql| {
            let mut locked = self.writer.lock(sql, id)?;
            if locked.status() != Status::Draft {
                return Err(Error::NoDraft);
            }
            release(&locked, actor)?;
            for table in ["control_events", "control_manifests", "control_runs"] {
                sql.run(&format!("DELETE FROM {table} WHERE handler = $1"), params![id])?;
            }
            sql.run("DELETE FROM control_handlers WHERE id = $1", params![id])?;
            locked.notify("draft_deleted", json!({}))?;
            Event::record(sql, AUDIT, actor, locked.now, Change::DraftDeleted { data_handler_id: id.into() })
        })
    }

    /// Of the version that runs use, unless another is asked for.
    pub(crate) fn mapping(&self, actor: &Actor, id: &str, version: Option<u32>) -> Result<Mapping> {
        actor.may_on(Action::ReadMapping, id)?;
        self.db.read(|sql| {
            let record = read_record(sql, id)?;
            let Stored { this, resolved, .. } = match version {
                Some(_) => stored_version(sql, &record.variant, version)?,
                None => version_in_use(sql, &record)?,
            };
            let status = for_collectors(record.status.unwrap_or_default());
            Ok(Mapping { variant: this.name, version: this.version, model: resolved, status })
        })
    }
}

fn require_pause(locked: &LockedHandler, seen: Option<&str>) -> Result<()> {
    if seen.is_some_and(|seen| seen != Pause::stamp(locked.summary.pause.as_ref())) {
        let detail =
            "a pause has begun, changed or ended since you opened the page; look at it, and decide again";
        return Err(Error::Conflict { code: "pause_changed", detail: detail.into() });
    }
    Ok(())
}

/// Ends whatever could still act on a data handler that is retired or deleted.
fn release(LockedHandler { sql, now, record, .. }: &LockedHandler, actor: &Actor) -> Result<()> {
    revoke_all_of(*sql, actor, &record.id, *now)?;
    end_open_requests(*sql, &record.id, *now)?;
    Rollout::begin(*sql, actor, *now)?.end_trials_of(&record.id)
}
