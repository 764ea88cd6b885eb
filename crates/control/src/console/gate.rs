//! The checks that stand between a browser's request and a page.

use std::sync::Arc;

use axum::extract::{FromRequest, FromRequestParts};
use axum::http::Method;
use axum::response::Response;
use duebridge_http_server::{PathParams, Problem, RawBody, blocking};

use super::layout;
use super::unsent::{self, Obstacle};
use super::visit::{Request, Visit, address, go_to};
use crate::error::{Error, Result};
use crate::{Action, App};

pub(super) type View = fn(&Visit) -> Result<Response>;

impl FromRequest<Arc<App>> for Request {
    type Rejection = Response;

    async fn from_request(request: axum::extract::Request, app: &Arc<App>) -> Result<Self, Response> {
        let refuse = |problem: Problem| layout::refusal(None, &problem);
        let (mut parts, body) = request.into_parts();
        let PathParams::<Vec<String>>(mut names) =
            PathParams::from_request_parts(&mut parts, app).await.map_err(refuse)?;
        let encoded = if parts.method == Method::POST {
            RawBody::from_request(axum::extract::Request::from_parts(parts.clone(), body), app)
                .await
                .map_err(refuse)?
                .0
        } else {
            parts.uri.query().unwrap_or_default().to_owned().into()
        };
        // PostgreSQL cannot hold or compare a NUL.
        let fields = form_urlencoded::parse(&encoded).take(1000);
        let fields = fields.map(|(name, value)| (name.into(), value.replace('\0', "\u{fffd}"))).collect();
        Ok(Self { app: app.clone(), subject: names.pop().unwrap_or_default(), fields, parts })
    }
}

pub(super) async fn answer(
    request: Request,
    view: impl FnOnce(&Request) -> Result<Response> + Send + 'static,
) -> Response {
    if request.is_post() && request.is_from_another_site() {
        let error = Error::Forbidden("this form was sent from another site; nothing was changed".into());
        return layout::refusal(None, &error.into());
    }
    blocking(move || view(&request)).await.unwrap_or_else(|problem| layout::refusal(None, &problem))
}

pub(super) fn enter(request: &Request, action: Action, view: View) -> Result<Response> {
    let actor = match request.app.sessions.actor(request.session()) {
        Err(Error::Unauthorized) if request.is_post() && request.path() != "/sign-out" => {
            return Ok(unsent::page(request, Obstacle::SessionEnded));
        }
        Err(Error::Unauthorized) => {
            let here = request.parts.uri.path_and_query().map(|here| here.as_str());
            let next = here.filter(|here| !request.is_post() && *here != "/").unwrap_or_default();
            return Ok(go_to(&address("/sign-in", [("next", next)])));
        }
        Err(Error::Storage(cause)) if request.is_post() => {
            return Ok(unsent::page(request, Obstacle::Storage(cause)));
        }
        other => other?,
    };
    let visit = Visit { request, actor, now: request.app.now() };
    let answer = visit.may(action).and_then(|()| {
        if visit.is_own_form() { view(&visit) } else { Ok(unsent::page(request, Obstacle::OtherSession)) }
    });
    Ok(answer.unwrap_or_else(|error| match error {
        Error::Storage(cause) if request.is_post() => unsent::page(request, Obstacle::Storage(cause)),
        error => layout::refusal(Some(&visit), &error.into()),
    }))
}
