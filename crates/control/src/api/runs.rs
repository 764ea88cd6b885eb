use axum::Json;
use duebridge_control_api::Manifest;
use duebridge_http_server::{JsonBody, Page, Paging, Params, PathParams, Problem};

use super::caller::{Caller, Deferred};
use crate::{Action, Event, Finding, FindingCode, Receipt, RunFilter};

/// Reports one manifest.
///
/// It replaces the one with the same run and object, except that `running` never replaces a finished one.
/// Unknown fields are passed over, and raise the finding `fields_ignored`.
#[utoipa::path(post, path = "/api/data-handler-runs", tag = "runs", request_body = Manifest, responses(
    (status = 200, body = Receipt, description = "The manifest is on disk"),
    (status = 403, description = "Needs this data handler's collector"),
    (status = 404, description = "There is no such data handler"),
))]
pub(super) async fn report_manifest(
    caller: Caller,
    body: Deferred<JsonBody<serde_json::Value>>,
) -> Result<Json<Receipt>, Problem> {
    caller.actor.may(Action::Report)?;
    let manifest = Manifest::from_collector(body?.0)?;
    caller.call(|app, actor| app.manifests.report(actor, manifest)).await.map(Json)
}

/// Lists the manifests.
///
/// A page ends before `limit` once it holds 4 MiB.
#[utoipa::path(get, path = "/api/data-handlers/{id}/runs", tag = "runs", params(("id" = String, Path), RunFilter, Paging), responses(
    (status = 200, body = Page<Manifest>, description = "The latest run first"),
    (status = 403, description = "Needs an employee or viewer"),
))]
pub(super) async fn list_runs(
    caller: Caller,
    PathParams(id): PathParams<String>,
    Params(filter): Params<RunFilter>,
    paging: Paging,
) -> Result<Json<Page<Manifest>>, Problem> {
    caller.call(move |app, actor| app.runs.manifests(actor, &id, &filter, &paging)).await.map(Json)
}

/// Lists what needs a look now.
#[utoipa::path(get, path = "/api/data-handlers/{id}/findings", tag = "runs", params(("id" = String, Path), Paging), responses(
    (status = 200, body = Page<Finding>, description = "Newest first"),
    (status = 403, description = "Needs an employee or viewer"),
))]
pub(super) async fn list_findings(
    caller: Caller,
    PathParams(id): PathParams<String>,
    paging: Paging,
) -> Result<Json<Page<Finding>>, Problem> {
    let findings = caller.call(move |app, actor| app.handlers.get(actor, &id)).await?.findings;
    let after: Option<(i64, FindingCode, Option<String>)> = paging.position()?;
    let mut findings: Vec<_> = findings
        .into_iter()
        .map(|it| ((-it.since.as_microsecond(), it.code, it.object.clone()), it))
        .collect();
    findings.retain(|(position, _)| Some(position) > after.as_ref());
    findings.sort_by(|(a, _), (b, _)| a.cmp(b));
    Ok(Json(paging.page(findings)))
}

/// Lists the changes of status, record, variant and tokens.
#[utoipa::path(get, path = "/api/data-handlers/{id}/events", tag = "data handlers", params(("id" = String, Path), Paging), responses(
    (status = 200, body = Page<Event>, description = "Newest first"),
    (status = 403, description = "Needs an employee or viewer"),
))]
pub(super) async fn list_events(
    caller: Caller,
    PathParams(id): PathParams<String>,
    paging: Paging,
) -> Result<Json<Page<Event>>, Problem> {
    caller.call(move |app, actor| app.events.list(actor, &id, &paging)).await.map(Json)
}

/// Lists the tokens issued and revoked, the sign-ins by OpenID Connect, and the deleted drafts.
#[utoipa::path(get, path = "/api/events", tag = "data handlers", params(Paging), responses(
    (status = 200, body = Page<Event>, description = "Newest first"),
    (status = 403, description = "Needs an employee or viewer who has all projects"),
))]
pub(super) async fn list_audit_events(caller: Caller, paging: Paging) -> Result<Json<Page<Event>>, Problem> {
    caller.call(move |app, actor| app.events.audit(actor, &paging)).await.map(Json)
}
