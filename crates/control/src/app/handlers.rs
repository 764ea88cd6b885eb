//! Describing data handlers, and reading them.

use duebridge_config::{DesiredState, Invalid, Status};
use duebridge_http_server::{Page, Paging};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::locked::no_such_handler;
use super::variants::check_variant_of;
use super::{App, Change, Event, random_hex};
use crate::db::{Row, Sql, params};
use crate::error::{Error, Result};
use crate::findings::Review;
use crate::history::{RunBrief, Summary};
use crate::{Action, Actor, Finding};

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

    fn from_row(row: &Row, now: Timestamp) -> Result<Self> {
        let mut handler = Self::new(row.json(1)?, row.json(2)?, row.json(3)?);
        if row.optional_text(4).is_some() {
            let Self { record, findings, recent_runs, .. } = &handler;
            handler.findings = Review::of(record, &row.json(4)?, recent_runs, findings, now).findings;
        }
        Ok(handler)
    }
}

/// What findings are made from is fetched only where time has overtaken the stored ones.
/// `$1` is now, and `$2` asks for the recent runs in any case.
const SELECT: &str = "SELECT seq, record, findings, \
                      CASE WHEN check_at <= $1 OR $2 = 1 THEN recent_runs ELSE '[]' END, \
                      CASE WHEN check_at <= $1 THEN summary END FROM control_handlers";

impl App {
    pub fn handler(&self, actor: &Actor, id: &str) -> Result<Handler> {
        actor.may(Action::Read)?;
        let now = self.now();
        let row = self.db.read(|sql| sql.one(&format!("{SELECT} WHERE id = $3"), params![now, true, id]))?;
        Handler::from_row(&row.ok_or_else(|| no_such_handler(id))?, now)
    }

    /// The API's list, which has no use for `recent_runs` and saves the time to read them.
    pub(crate) fn handlers(&self, actor: &Actor, paging: &Paging) -> Result<Page<Handler>> {
        actor.may(Action::Read)?;
        let before = paging.position()?.unwrap_or(i64::MAX);
        Ok(paging.page(self.handlers_before(before, paging.limit() + 1, false)?))
    }

    /// Every handler, newest first, in one query.
    pub fn overview(&self, actor: &Actor) -> Result<Vec<Handler>> {
        actor.may(Action::Read)?;
        let all = self.handlers_before(i64::MAX, i32::MAX as usize, true)?;
        Ok(all.into_iter().map(|(_, handler)| handler).collect())
    }

    fn handlers_before(&self, seq: i64, most: usize, with_runs: bool) -> Result<Vec<(i64, Handler)>> {
        let (now, select) = (self.now(), format!("{SELECT} WHERE seq < $3 ORDER BY seq DESC LIMIT $4"));
        let rows = self.db.read(|sql| sql.query(&select, params![now, with_runs, seq, most]))?;
        rows.iter().map(|row| Ok((row.int(0), Handler::from_row(row, now)?))).collect()
    }

    pub fn create_handler(&self, actor: &Actor, document: Value) -> Result<Handler> {
        actor.may(Action::Edit)?;
        let mut record = described(document)?;
        if record.id.is_empty() {
            record.id = format!("{}-{}", slug(record.name.as_deref().unwrap_or_default()), random_hex(3)?);
        }
        let now = self.now();
        (record.status, record.revision) = (Some(Status::Draft), Some(1));
        (record.created_at, record.updated_at) = (Some(now), Some(now));
        self.db.write(|sql| {
            check_variant_of(sql, &record)?;
            let insert = "INSERT INTO control_handlers (id, variant, record, summary, findings, recent_runs) \
                          VALUES ($1, $2, $3, $4, '[]', '[]') ON CONFLICT DO NOTHING RETURNING seq";
            let (text, summary) =
                (serde_json::to_string(&record)?, serde_json::to_string(&Summary::default())?);
            sql.one(insert, params![&record.id, &record.variant, &text, &summary])?.ok_or(Error::Exists)?;
            Event::record(sql, &record.id, actor, now, Change::Created)?;
            let mut locked = self.lock(sql, &record.id)?;
            locked.follow_objects()?;
            locked.save()
        })
    }

    /// Replaces what is described. With `revisions`, the record must be at one of them.
    pub(crate) fn update_handler(
        &self,
        actor: &Actor,
        id: &str,
        document: Value,
        revisions: Option<&[u64]>,
    ) -> Result<Handler> {
        actor.may(Action::Edit)?;
        let described = described(document);
        let ((), handler) = self.change(id, |locked| {
            let old = &locked.record;
            let revision = old.revision.unwrap_or_default();
            if revisions.is_some_and(|expected| !expected.contains(&revision)) {
                return Err(Error::Stale { revision });
            }
            let new = described?;
            let mut faults = Invalid::default();
            faults.require(
                new.id.is_empty() || new.id == id,
                "id",
                "cannot change; create another data handler",
            );
            for field in new.missing() {
                faults.require(
                    locked.status() == Status::Draft,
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
            }
            let revision = revision + 1;
            locked.record = DesiredState { revision: Some(revision), updated_at: Some(locked.now), ..new };
            locked.follow_objects()?;
            locked.notify("desired_state_changed", json!({"fields": fields}))?;
            Event::record(locked.sql, id, actor, locked.now, Change::RecordChanged { revision, fields })
        })?;
        Ok(handler)
    }
}

pub(super) fn read_record(sql: &mut dyn Sql, id: &str) -> Result<DesiredState> {
    let row = sql.one("SELECT record FROM control_handlers WHERE id = $1", params![id])?;
    row.ok_or_else(|| no_such_handler(id))?.json(0)
}

/// What a caller may set. Our own fields are dropped, so that a record can be sent back as it was read.
fn described(mut document: Value) -> Result<DesiredState, Invalid> {
    if let Some(fields) = document.as_object_mut() {
        fields
            .retain(|name, _| !matches!(name.as_str(), "status" | "revision" | "created_at" | "updated_at"));
    }
    let record = DesiredState::unchecked(document)?;
    let mut faults = record.validate_draft().err().unwrap_or_default();
    for (field, text) in [("name", &record.name), ("project", &record.project), ("system", &record.system)] {
        faults.require(text.is_some(), field, "is required; add it");
    }
    faults.into_result().map(|()| DesiredState { control_plane_url: None, ..record })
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
