//! The people's side of requests: making them, and reading what came of them.

use std::collections::BTreeMap;

use duebridge_config::{Invalid, Status, suggestion};
use duebridge_control_api::{Manifest, ObjectCounts, Order, ReasonKind, RequestKind, RequestStatus};
use duebridge_http_server::{Page, Paging};

use super::hubs::refuse_hub;
use super::locked::{HandlerWriter, LockedHandler};
use super::record::read_summary;
use super::request_log::{HandlerRequest, open_requests, stored_request};
use super::secret::{hash, random_hex};
use super::variant_versions::stored_version;
use crate::agent_status::AgentStatus;
use crate::db::{Database, Sql, params};
use crate::error::{Error, Result};
use crate::history::Summary;
use crate::{Action, Actor};

const MOST_OPEN: usize = 50;

pub struct Requests {
    pub(super) db: Database,
    pub(super) writer: HandlerWriter,
}

impl Requests {
    /// If the same is pending already, as after a double click, that one is given.
    pub fn ask(&self, actor: &Actor, id: &str, order: Order) -> Result<HandlerRequest> {
        actor.may_on(Action::Edit, id)?;
        Ok(self.writer.change(id, |locked| ask(locked, actor, order))?.0)
    }

    /// The same `seed` gives the same request whatever has become of it, so a form that is sent twice acts once.
    pub(crate) fn ask_once(
        &self,
        actor: &Actor,
        id: &str,
        order: Order,
        seed: &str,
    ) -> Result<HandlerRequest> {
        actor.may_on(Action::Edit, id)?;
        let name = request_id(seed);
        let (request, _) = self.writer.change(id, |locked| match stored_request(locked.sql, id, &name) {
            Err(Error::NotFound(_)) => ask_as(locked, actor, order, name),
            known => known,
        })?;
        Ok(request)
    }

    /// The deletes that wait for consent, as an order's `at_most` names them.
    pub(crate) fn held_removals(&self, actor: &Actor, id: &str) -> Result<BTreeMap<String, u64>> {
        actor.may_on(Action::Read, id)?;
        self.db.read(|sql| held_removals(sql, id, &read_summary(sql, id)?))
    }

    pub fn get(&self, actor: &Actor, id: &str, request: &str) -> Result<HandlerRequest> {
        actor.may_on(Action::Read, id)?;
        self.db.read(|sql| {
            let agent = read_summary(sql, id)?.agent;
            Ok(stored_request(sql, id, request)?.aged(self.db.now(), agent.as_ref()))
        })
    }

    /// Newest first.
    pub fn list(&self, actor: &Actor, id: &str, paging: &Paging) -> Result<Page<HandlerRequest>> {
        actor.may_on(Action::Read, id)?;
        let (before, now) = (paging.position()?.unwrap_or(i64::MAX), self.db.now());
        let rows = self.db.read(|sql| {
            let agent = read_summary(sql, id)?.agent;
            let select = "SELECT seq, body FROM control_requests WHERE handler = $1 AND seq < $2 ORDER BY seq DESC LIMIT $3";
            sql.all(select, params![id, before, paging.limit() + 1], |row| {
                Ok((row.get::<i64>(0)?, row.json::<HandlerRequest>(1)?.aged(now, agent.as_ref())))
            })
        })?;
        Ok(paging.page(rows))
    }

    /// The latest preview of this version on this data handler.
    pub(crate) fn preview_of(
        &self,
        actor: &Actor,
        id: &str,
        variant: &str,
        version: u32,
    ) -> Result<Option<HandlerRequest>> {
        actor.may_on(Action::Read, id)?;
        self.db.read(|sql| {
            let agent = read_summary(sql, id)?.agent;
            let select = "SELECT body FROM control_requests WHERE handler = $1 AND previewed = $2 ORDER BY seq DESC LIMIT 1";
            let latest = sql.one(select, params![id, version], |row| row.json::<HandlerRequest>(0))?;
            Ok(latest.filter(|it| it.variant == variant).map(|it| it.aged(self.db.now(), agent.as_ref())))
        })
    }

    /// `None` if no agent has ever called.
    pub fn agent(&self, actor: &Actor, id: &str) -> Result<Option<AgentStatus>> {
        actor.may_on(Action::Read, id)?;
        Ok(self.db.read(|sql| read_summary(sql, id))?.agent)
    }
}

pub(super) fn ask(locked: &LockedHandler, actor: &Actor, order: Order) -> Result<HandlerRequest> {
    ask_as(locked, actor, order, request_id(&random_hex(32)?))
}

fn request_id(seed: &str) -> String {
    format!("req_{:.16}", hash(seed))
}

fn held_removals(sql: Sql, id: &str, summary: &Summary) -> Result<BTreeMap<String, u64>> {
    let select = "SELECT body FROM control_manifests WHERE handler = $1 AND run_id = $2 AND object = $3";
    let mut held = BTreeMap::<String, u64>::new();
    for (object, latest) in &summary.objects {
        let Some(report) = &latest.delivered else { continue };
        let whole =
            sql.one(select, params![id, &report.manifest.run_id, object], |row| row.json::<Manifest>(0))?;
        for reason in
            whole.into_iter().flat_map(|it| it.reasons).filter(|it| it.kind == ReasonKind::MassRemoval)
        {
            // A source's held deletes have no time, and every object that reads the source names them.
            if reason.since.is_none() {
                held.insert(format!("source:{}", reason.code), reason.count);
            } else {
                let count = held.entry(object.clone()).or_default();
                *count = count.saturating_add(reason.count);
            }
        }
    }
    Ok(held)
}

/// Notes an erasure or a refresh that has fallen short, since neither sends a manifest that would say so.
pub(super) fn follow_up(locked: &mut LockedHandler, request: &HandlerRequest) {
    let (HandlerRequest { order, status, result, .. }, summary) = (request, &mut locked.summary);
    let debtor = order.debtor.as_ref().filter(|_| !order.dry_run);
    let Some(debtor) = debtor.map(|debtor| debtor.trim_start_matches('0').to_owned()) else { return };
    let objects = || result.iter().flat_map(|result| &result.objects);
    match (order.kind, status) {
        (RequestKind::Erase, RequestStatus::Failed) => drop(summary.half_erased.insert(debtor)),
        (RequestKind::Erase, RequestStatus::Done) => drop(summary.half_erased.remove(&debtor)),
        (RequestKind::Refresh, RequestStatus::Done | RequestStatus::Failed) => {
            summary.half_refreshed = summary.still_half_refreshed();
            // One that fails with its counts has only found no such debtor.
            let broke_off = *status == RequestStatus::Failed && objects().next().is_none();
            if broke_off || objects().any(ObjectCounts::falls_short) {
                summary.half_refreshed.insert(debtor, locked.now);
            } else {
                summary.half_refreshed.remove(&debtor);
            }
        }
        _ => {}
    }
}

fn ask_as(locked: &LockedHandler, actor: &Actor, mut order: Order, id: String) -> Result<HandlerRequest> {
    let (sql, record, now) = (locked.sql, &locked.record, locked.now);
    refuse_hub(locked)?;
    order.validate()?;
    if order.kind == RequestKind::AllowMassRemoval && order.at_most.is_none() {
        order.at_most = Some(held_removals(sql, &record.id, &locked.summary)?);
    }
    if let Some(object) = order.object.as_ref().filter(|object| !record.objects.contains(object)) {
        let advice = suggestion(object, record.objects.iter().map(String::as_str));
        return Err(
            Invalid::at("object", format!("is not one of the data handler's objects; {advice}")).into()
        );
    }
    if let Err(Error::NotFound(_)) = stored_version(sql, &record.variant, order.variant_version) {
        return Err(Invalid::at("variant_version", "is no version of the data handler's variant").into());
    }
    let status = locked.status();
    if !status.schedule_is_on() && !matches!(status, Status::Provisioning | Status::Paused) {
        let detail = format!("the data handler is `{status}`, so it has no agent that could take a request");
        return Err(Error::Conflict { code: "not_deployed", detail });
    }
    let mut open = open_requests(sql, &record.id)?;
    for request in &mut open {
        let settled = request.clone().aged(now, locked.summary.agent.as_ref());
        // The next heartbeat stores the end of an erasure or a refresh, and follows it up.
        if settled != *request && request.order.debtor.is_none() {
            settled.save(sql, &record.id)?;
        }
        *request = settled;
    }
    open.retain(|request| request.status.is_open());
    let revision = record.revision.unwrap_or_default();
    let is_same = |it: &&HandlerRequest| it.status == RequestStatus::Pending && it.revision == revision;
    if let Some(same) = open.iter().filter(is_same).find(|request| request.order == order) {
        return Ok(same.clone());
    }
    if open.len() >= MOST_OPEN {
        let detail =
            format!("{MOST_OPEN} requests are waiting already; see whether the agent lives, and ask later");
        return Err(Error::Conflict { code: "too_many_requests", detail });
    }
    let request = HandlerRequest {
        id,
        order,
        status: RequestStatus::Pending,
        requested_by: actor.name.clone(),
        requested_at: now,
        revision,
        variant: record.variant.clone(),
        started_at: None,
        finished_at: None,
        result: None,
    };
    request.save(sql, &record.id).map(|()| request)
}
