//! Describing data handlers, and reading them.

use duebridge_config::{DesiredState, Invalid, Status};
use duebridge_control_api::{MoveKind, Order, RequestKind};
use duebridge_http_server::{Page, Paging};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::events::{Change, Event};
use super::locked::HandlerWriter;
use super::outcomes::follow_objects;
use super::record::{Handler, no_such_handler};
use super::requests::ask;
use super::secret::{check_no_token, random_hex};
use super::variants::{check_variant_of, default_objects};
use crate::db::{Database, Row, params};
use crate::error::{Error, Result};
use crate::findings::review;
use crate::history::Summary;
use crate::{Action, Actor};

/// What findings are made from is fetched only where time has overtaken the stored ones.
/// `$1` is now, and `$2` asks for the recent runs in any case.
const SELECT: &str = "SELECT seq, record, findings, \
                      CASE WHEN check_at <= $1 OR $2 = 1 THEN recent_runs ELSE '[]' END, \
                      CASE WHEN check_at <= $1 THEN summary END, pause FROM control_handlers";

const ALL: usize = i32::MAX as usize;

fn from_row(row: Row, now: Timestamp) -> Result<Handler> {
    let mut handler = Handler::new(row.json(1)?, row.json(2)?, row.json(3)?);
    handler.pause = row.json(5)?;
    if row.get::<Option<String>>(4)?.is_some() {
        let Handler { record, findings, recent_runs, .. } = &handler;
        (handler.findings, _) = review(record, &row.json(4)?, recent_runs, findings, now);
    }
    Ok(handler)
}

pub struct Handlers {
    pub(super) db: Database,
    pub(super) writer: HandlerWriter,
}

impl Handlers {
    pub fn get(&self, actor: &Actor, id: &str) -> Result<Handler> {
        actor.may_on(Action::Read, id)?;
        let now = self.db.now();
        let select = format!("{SELECT} WHERE id = $3");
        let found = self.db.read(|sql| sql.one(&select, params![now, true, id], |row| from_row(row, now)))?;
        found.ok_or_else(|| no_such_handler(id))
    }

    /// The API's list, which has no use for `recent_runs` and saves the time to read them.
    pub(crate) fn list(&self, actor: &Actor, paging: &Paging) -> Result<Page<Handler>> {
        actor.may(Action::Read)?;
        let before = paging.position()?.unwrap_or(i64::MAX);
        let most = if actor.scope.is_some() { ALL } else { paging.limit() + 1 };
        Ok(paging.page(self.before(actor, before, most, false)?))
    }

    /// Every handler, newest first, in one query.
    pub fn overview(&self, actor: &Actor) -> Result<Vec<Handler>> {
        actor.may(Action::Read)?;
        let all = self.before(actor, i64::MAX, ALL, true)?;
        Ok(all.into_iter().map(|(_, handler)| handler).collect())
    }

    fn before(&self, actor: &Actor, seq: i64, most: usize, with_runs: bool) -> Result<Vec<(i64, Handler)>> {
        let now = self.db.now();
        let select = format!("{SELECT} WHERE seq < $3 ORDER BY seq DESC LIMIT $4");
        let mut found = self.db.read(|sql| {
            sql.all(&select, params![now, with_runs, seq, most], |row| Ok((row.get(0)?, from_row(row, now)?)))
        })?;
        found.retain(|(_, handler)| actor.sees(&handler.record.id));
        Ok(found)
    }

    pub fn create(&self, actor: &Actor, document: Value) -> Result<Handler> {
        actor.has_role_for(Action::Edit)?;
        let mut record = described(actor, document)?;
        if record.id.is_empty() {
            record.id = id_from(record.name.as_deref().unwrap_or_default(), &random_hex(3)?);
        }
        let now = self.db.now();
        (record.status, record.revision) = (Some(Status::Draft), Some(1));
        (record.created_at, record.updated_at) = (Some(now), Some(now));
        self.db.write(|sql| {
            let mut record = record.clone();
            default_objects(sql, &mut record);
            check_variant_of(sql, &record)?;
            let insert = "INSERT INTO control_handlers (id, variant, record, summary, findings, recent_runs) \
                          VALUES ($1, $2, $3, $4, '[]', '[]') ON CONFLICT DO NOTHING RETURNING seq";
            let text = serde_json::to_string(&record)?;
            let summary = serde_json::to_string(&Summary::default())?;
            if !sql.any(insert, params![&record.id, &record.variant, &text, &summary])? {
                return Err(Error::Exists);
            }
            // Tokens may be issued ahead of their handler, and then belong to whoever was meant to create it.
            let awaited = "SELECT seq FROM control_tokens WHERE handler = $1 AND revoked_at IS NULL";
            if actor.scope.is_some() && sql.any(awaited, params![&record.id])? {
                return Err(Error::Exists);
            }
            Event::record(sql, &record.id, actor, now, Change::Created)?;
            let mut locked = self.writer.lock(sql, &record.id)?;
            follow_objects(&mut locked)?;
            locked.save()
        })
    }

    /// Replaces what is described. With `revisions`, the record must be at one of them.
    /// `moved` says what a new address means, and is passed on to the agent if there is one.
    pub(crate) fn update(
        &self,
        actor: &Actor,
        id: &str,
        document: Value,
        revisions: Option<&[u64]>,
        moved: Option<MoveKind>,
    ) -> Result<Handler> {
        actor.may_on(Action::Edit, id)?;
        let names_codes = document["company_codes"].is_array();
        let described = described(actor, document);
        let ((), handler) = self.writer.change(id, |locked| {
            if locked.status() == Status::Retired {
                return Err(Error::Retired);
            }
            let old = &locked.record;
            let revision = old.revision.unwrap_or_default();
            if revisions.is_some_and(|expected| !expected.contains(&revision)) {
                return Err(Error::Stale { revision });
            }
            let mut new = described?;
            if old.is_hub {
                new = DesiredState {
                    id: new.id,
                    name: new.name,
                    project: new.project,
                    system: new.system,
                    ..old.clone()
                };
            }
            // No code means every company, and nobody must get there by leaving a field out.
            if !names_codes {
                new.company_codes.clone_from(&old.company_codes);
            }
            default_objects(locked.sql, &mut new);
            let mut faults = Invalid::default();
            faults.require(
                new.id.is_empty() || new.id == id,
                "id",
                "cannot change; create another data handler",
            );
            for field in new.missing() {
                faults.require(
                    locked.status() == Status::Draft || new.is_hub,
                    field,
                    "is required once the data handler is deployed",
                );
            }
            faults.into_result()?;

            let DesiredState { status, created_at, updated_at, .. } = *old;
            let new =
                DesiredState { id: id.into(), status, revision: old.revision, created_at, updated_at, ..new };
            let fields = changed_fields("", &json!(old), &json!(new));
            if fields.is_empty() {
                return Ok(());
            }
            check_variant_of(locked.sql, &new)?;
            if new.schedule != old.schedule {
                locked.summary.scheduled_since = Some(locked.now);
                locked.summary.schedule_changed_at = Some(locked.now);
            }
            let revision = revision + 1;
            locked.record = DesiredState { revision: Some(revision), updated_at: Some(locked.now), ..new };
            follow_objects(locked)?;
            locked.notify("desired_state_changed", json!({"fields": fields}))?;
            Event::record(locked.sql, id, actor, locked.now, Change::RecordChanged { revision, fields })?;
            let Some(kind) = moved else { return Ok(()) };
            Event::record(locked.sql, id, actor, locked.now, Change::Moved { kind })?;
            if locked.summary.agent.is_some() {
                ask(locked, actor, Order { moved, ..Order::of(RequestKind::ConfirmMove) })?;
            }
            Ok(())
        })?;
        Ok(handler)
    }
}

/// What a caller may set. Our own fields are dropped, so that a record can be sent back as it was read.
fn described(actor: &Actor, mut document: Value) -> Result<DesiredState, Invalid> {
    if let Some(fields) = document.as_object_mut() {
        fields.retain(|name, _| {
            !matches!(name.as_str(), "status" | "revision" | "created_at" | "updated_at" | "is_hub")
        });
    }
    let record = DesiredState::unchecked(document)?;
    let mut faults = record.validate_draft().err().unwrap_or_default();
    for (field, text) in [("name", &record.name), ("project", &record.project), ("system", &record.system)] {
        faults.require(text.is_some(), field, "is required; add it");
    }
    if let Some(scope) = actor.scope.as_ref().filter(|scope| !scope.covers(record.project.as_deref())) {
        faults.add("project", format!("must be one of yours: `{}`", scope.projects.join("`, `")));
    }
    let record = DesiredState { control_plane_url: None, ..record };
    refuse_tokens("", &json!(record), &mut faults);
    faults.into_result().map(|()| record)
}

fn refuse_tokens(path: &str, value: &Value, faults: &mut Invalid) {
    match value {
        Value::Object(fields) => {
            fields.iter().for_each(|(name, value)| refuse_tokens(&format!("{path}.{name}"), value, faults));
        }
        other => faults.check(path.trim_start_matches('.'), check_no_token(&other.to_string())),
    }
}

/// The id of a handler that was given none.
pub(crate) fn id_from(name: &str, random: &str) -> String {
    format!("{}-{random:.6}", slug(name))
}

fn changed_fields(path: &str, old: &Value, new: &Value) -> Vec<String> {
    let (Value::Object(before), Value::Object(after)) = (old, new) else {
        return if old == new { Vec::new() } else { vec![path.trim_start_matches('.').to_owned()] };
    };
    let names = after.keys().chain(before.keys().filter(|name| !after.contains_key(*name)));
    names.flat_map(|name| changed_fields(&format!("{path}.{name}"), &old[name], &new[name])).collect()
}

fn slug(name: &str) -> String {
    let name =
        name.to_lowercase().replace('ä', "ae").replace('ö', "oe").replace('ü', "ue").replace('ß', "ss");
    let words: Vec<&str> =
        name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    if words.is_empty() {
        "handler".into()
    } else {
        format!("{:.24}", words.join("-")).trim_end_matches('-').into()
    }
}
