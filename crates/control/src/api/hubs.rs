use axum::http::StatusCode;
use duebridge_control_api::HubReport;
use duebridge_http_server::{JsonBody, PathParams, Problem};

use super::caller::{Caller, Deferred};
use crate::Action;

/// Says that a hub lives, and what it has not delivered.
///
/// The first report turns a draft without an SAP address into an active hub.
#[utoipa::path(post, path = "/api/data-handlers/{id}/hub-report", tag = "runs", params(("id" = String, Path)),
    request_body = HubReport,
    responses(
        (status = 204, description = "The report is on disk"),
        (status = 403, description = "Needs this data handler's collector"),
        (status = 409, description = "The data handler is a collector's"),
    ),
)]
pub(super) async fn report(
    caller: Caller,
    PathParams(id): PathParams<String>,
    body: Deferred<JsonBody<HubReport>>,
) -> Result<StatusCode, Problem> {
    caller.actor.may_on(Action::Report, &id)?;
    let JsonBody(report) = body?;
    caller.call(move |app, actor| app.hubs.report(actor, &id, report)).await.map(|()| StatusCode::NO_CONTENT)
}
