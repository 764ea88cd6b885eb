use axum::Json;
use axum::http::header::{CONTENT_TYPE, ETAG, IF_MATCH, IF_NONE_MATCH, LOCATION};
use axum::http::{HeaderMap, HeaderName, StatusCode};
use axum::response::{IntoResponse, Response};
use duebridge_config::{DesiredState, Invalid, Status, parse_document};
use duebridge_control_api::{CheckIn, CheckInReply, Mapping};
use duebridge_http_server::{JsonBody, Page, Paging, Params, PathParams, Problem, RawBody};
use jiff::Timestamp;
use ring::digest::{SHA256, digest};
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::caller::{Caller, Deferred, reached_at};
use super::variants::Which;
use crate::{Action, Handler};

/// Lists the data handlers, with their findings.
#[utoipa::path(get, path = "/api/data-handlers", tag = "data handlers", params(Paging), responses(
    (status = 200, body = Page<Handler>, description = "Newest first"),
    (status = 403, description = "Needs an employee or viewer"),
))]
pub(super) async fn list_handlers(caller: Caller, paging: Paging) -> Result<Json<Page<Handler>>, Problem> {
    caller.call(move |app, actor| app.handlers.list(actor, &paging)).await.map(Json)
}

/// Creates a draft.
///
/// Only `name`, `project` and `system` are required. Without an `id`, one is made.
/// With the type `application/toml`, the body is a collector's `handler.toml`.
#[utoipa::path(post, path = "/api/data-handlers", tag = "data handlers",
    request_body(content = DesiredState, example = json!({"name": "Musterstadt", "project": "musterstadt", "system": "prod"})),
    responses(
        (status = 201, body = Handler, description = "The record", headers(("ETag" = String), ("Location" = String))),
        (status = 403, description = "Needs an employee"),
        (status = 409, description = "The id is taken"),
    ),
)]
pub(super) async fn create_handler(
    caller: Caller,
    headers: HeaderMap,
    body: Deferred<RawBody>,
) -> Result<Response, Problem> {
    caller.actor.has_role_for(Action::Edit)?;
    let RawBody(body) = body?;
    let is_toml =
        headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"application/toml"));
    let document = if is_toml { parse_document(&body)? } else { JsonBody::<Value>::parse(&body)?.0 };
    let handler = caller.call(|app, actor| app.handlers.create(actor, document)).await?;
    let location = [(LOCATION, format!("/api/data-handlers/{}", handler.record.id))];
    Ok((StatusCode::CREATED, location, tagged(handler)).into_response())
}

/// Reads one data handler.
#[utoipa::path(get, path = "/api/data-handlers/{id}", tag = "data handlers", params(("id" = String, Path)), responses(
    (status = 200, body = Handler, description = "The record", headers(("ETag" = String))),
    (status = 403, description = "Needs an employee or viewer"),
))]
pub(super) async fn get_handler(
    caller: Caller,
    PathParams(id): PathParams<String>,
) -> Result<Response, Problem> {
    caller.call(move |app, actor| app.handlers.get(actor, &id)).await.map(tagged)
}

/// Replaces the description.
///
/// What is left out returns to its default. The fields that the server sets are ignored.
#[utoipa::path(put, path = "/api/data-handlers/{id}", tag = "data handlers", request_body = DesiredState,
    params(("id" = String, Path), ("If-Match" = Option<String>, Header, description = "The `ETag` that the edit began with")),
    responses(
        (status = 200, body = Handler, description = "The record", headers(("ETag" = String))),
        (status = 403, description = "Needs an employee"),
        (status = 409, description = "The data handler is retired"),
        (status = 412, description = "Somebody else has changed the record"),
    ),
)]
pub(super) async fn update_handler(
    caller: Caller,
    PathParams(id): PathParams<String>,
    headers: HeaderMap,
    body: Deferred<JsonBody<Value>>,
) -> Result<Response, Problem> {
    caller.actor.may_on(Action::Edit, &id)?;
    let JsonBody(document) = body?;
    let conditional = headers.contains_key(IF_MATCH) && !tags(&headers, IF_MATCH).any(|tag| tag == "*");
    let revisions = tags(&headers, IF_MATCH).filter_map(|tag| tag.split('-').next()?.parse().ok());
    let revisions: Option<Vec<u64>> = conditional.then_some(revisions).map(Iterator::collect);
    caller
        .call(move |app, actor| app.handlers.update(actor, &id, document, revisions.as_deref(), None))
        .await
        .map(tagged)
}

/// Deletes a draft, and revokes its tokens.
#[utoipa::path(delete, path = "/api/data-handlers/{id}", tag = "data handlers", params(("id" = String, Path)), responses(
    (status = 204, description = "The draft is gone"),
    (status = 403, description = "Needs an employee"),
    (status = 409, description = "It has been deployed, and can only be retired"),
))]
pub(super) async fn delete_draft(
    caller: Caller,
    PathParams(id): PathParams<String>,
) -> Result<StatusCode, Problem> {
    caller
        .call(move |app, actor| app.lifecycle.delete_draft(actor, &id))
        .await
        .map(|()| StatusCode::NO_CONTENT)
}

/// Reads what a pipeline builds from, which is also a valid `--config`.
///
/// A pipeline's first read moves a draft to `provisioning`.
#[utoipa::path(get, path = "/api/data-handlers/{id}/desired-state", tag = "deployment",
    params(("id" = String, Path), ("If-None-Match" = Option<String>, Header, description = "The `ETag` last seen")),
    responses(
        (status = 200, body = DesiredState, description = "The desired state", headers(("ETag" = String))),
        (status = 304, description = "Nothing has changed"),
        (status = 403, description = "Needs an employee, a viewer or this data handler's pipeline"),
        (status = 409, description = "The record lacks what `missing` lists, or the server has no safe address"),
    ),
)]
pub(super) async fn get_desired_state(
    caller: Caller,
    PathParams(id): PathParams<String>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let reached_at = reached_at(&headers);
    let state = caller.call(move |app, actor| app.lifecycle.desired_state(actor, &id, &reached_at)).await?;
    // The status is in the document but not in the revision, and a pipeline must see a pause.
    let hash = hex::encode(digest(&SHA256, json!(state).to_string().as_bytes()));
    let tag = format!("{}-{hash:.16}", state.revision.unwrap_or_default());
    let etag = [(ETAG, format!("\"{tag}\""))];
    Ok(if tags(&headers, IF_NONE_MATCH).any(|known| known == tag || known == "*") {
        (StatusCode::NOT_MODIFIED, etag).into_response()
    } else {
        (etag, Json(state)).into_response()
    })
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct StatusRequest {
    status: Status,
    /// Why it is paused.
    reason: Option<String>,
    /// When the pause ends by itself.
    #[schema(value_type = Option<String>, format = DateTime)]
    until: Option<Timestamp>,
}

/// Pauses, resumes or retires, or reports a deployment.
///
/// An employee sends `paused`, `active` or `retired`, a pipeline `active`. A pipeline never ends a pause.
/// Retiring is final, and revokes the data handler's tokens.
#[utoipa::path(post, path = "/api/data-handlers/{id}/status", tag = "deployment", params(("id" = String, Path)),
    request_body = StatusRequest,
    responses(
        (status = 200, body = Handler, description = "The record; for a pipeline, without findings"),
        (status = 403, description = "Needs an employee or this data handler's pipeline"),
        (status = 409, description = "The lifecycle has no such step"),
    ),
)]
pub(super) async fn set_status(
    caller: Caller,
    PathParams(id): PathParams<String>,
    body: Deferred<JsonBody<StatusRequest>>,
) -> Result<Response, Problem> {
    caller.actor.may_on(Action::SetStatus, &id)?;
    let JsonBody(StatusRequest { status, reason, until }) = body?;
    if reason.is_some() || until.is_some() {
        if status != Status::Paused {
            return Err(Invalid::at("status", "must be `paused` if there is a `reason` or `until`").into());
        }
        return caller
            .call(move |app, actor| app.lifecycle.pause(actor, &id, reason, until))
            .await
            .map(tagged);
    }
    caller.call(move |app, actor| app.lifecycle.set_status(actor, &id, status)).await.map(tagged)
}

/// Reads the variant that the next run uses, and the status.
#[utoipa::path(get, path = "/api/data-handlers/{id}/mapping", tag = "runs", params(("id" = String, Path), Which), responses(
    (status = 200, body = Mapping, description = "The pinned version, a staged one that it was given, or the live one"),
    (status = 403, description = "Needs an employee, a viewer or this data handler's collector"),
))]
pub(super) async fn get_mapping(
    caller: Caller,
    PathParams(id): PathParams<String>,
    Params(which): Params<Which>,
) -> Result<Json<Mapping>, Problem> {
    caller.call(move |app, actor| app.lifecycle.mapping(actor, &id, which.version)).await.map(Json)
}

/// Says which state is running, and learns whether another one has run since.
#[utoipa::path(post, path = "/api/data-handlers/{id}/check-in", tag = "runs", params(("id" = String, Path)),
    request_body = CheckIn, responses(
    (status = 200, body = CheckInReply, description = "Stored, unless `other` is set"),
    (status = 403, description = "Needs this data handler's collector"),
))]
pub(super) async fn check_in(
    caller: Caller,
    PathParams(id): PathParams<String>,
    body: Deferred<JsonBody<CheckIn>>,
) -> Result<Json<CheckInReply>, Problem> {
    caller.actor.may_on(Action::Report, &id)?;
    let JsonBody(check_in) = body?;
    caller.call(move |app, actor| app.manifests.check_in(actor, &id, check_in)).await.map(Json)
}

fn tagged(handler: Handler) -> Response {
    ([(ETAG, format!("\"{}\"", handler.revision()))], Json(handler)).into_response()
}

/// The entity tags of a header, bare. A proxy that compresses makes them weak, and people leave out the quotes.
fn tags(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    let lists = headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok());
    lists.flat_map(|list| list.split(',')).map(|tag| tag.trim().trim_start_matches("W/").trim_matches('"'))
}
