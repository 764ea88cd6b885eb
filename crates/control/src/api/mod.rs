//! The HTTP API: each route reads its request, makes one call of [`App`], and writes the answer.

mod handlers;
mod runs;
mod variants;

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::HeaderMap;
use axum::http::request::Parts;
use duebridge_http_server::{Problem, bearer, blocking};
use utoipa::openapi::{InfoBuilder, OpenApiBuilder, RefOr, Schema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::error::{Error, Result};
use crate::{Actor, App};

pub(crate) fn routes() -> OpenApiRouter<Arc<App>> {
    let description = "Describes data handlers and watches their runs. Send a token from `duebridge token create` \
                       as `Authorization: Bearer`. A viewer may read whatever an employee may.";
    let info =
        InfoBuilder::new().title("Duebridge control plane").version("1").description(Some(description));
    let mut routes = OpenApiRouter::with_openapi(OpenApiBuilder::new().info(info).build())
        .routes(routes!(handlers::list_handlers, handlers::create_handler))
        .routes(routes!(handlers::get_handler, handlers::update_handler))
        .routes(routes!(handlers::get_desired_state))
        .routes(routes!(handlers::set_status))
        .routes(routes!(handlers::get_mapping))
        .routes(routes!(runs::report_manifest))
        .routes(routes!(runs::list_runs))
        .routes(routes!(runs::list_findings))
        .routes(routes!(runs::list_events))
        .routes(routes!(variants::list_variants))
        .routes(routes!(variants::get_variant, variants::put_variant));

    // A `Handler` is this schema and two more fields, which it would forbid if it stayed closed.
    let components = routes.get_openapi_mut().components.as_mut();
    if let Some(RefOr::T(Schema::Object(record))) =
        components.and_then(|all| all.schemas.get_mut("DesiredState"))
    {
        record.additional_properties = None;
    }
    routes
}

/// The scheme and host that the caller used, also behind a proxy that ends TLS.
pub(crate) fn reached_at(headers: &HeaderMap) -> String {
    let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let scheme = if header("x-forwarded-proto").starts_with("https") { "https" } else { "http" };
    format!("{scheme}://{}", header("host"))
}

/// A request with a valid token.
struct Caller {
    app: Arc<App>,
    actor: Actor,
}

impl FromRequestParts<Arc<App>> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        let (app, token) = (app.clone(), bearer(&parts.headers).ok_or(Error::Unauthorized)?.to_owned());
        blocking(move || app.authenticate(&token).map(|actor| Self { app, actor })).await
    }
}

impl Caller {
    async fn call<T: Send + 'static>(
        self,
        work: impl FnOnce(&App, &Actor) -> Result<T> + Send + 'static,
    ) -> Result<T, Problem> {
        blocking(move || work(&self.app, &self.actor)).await
    }
}

/// A body whose faults are held back until the role is checked, so that a 403 always comes first.
type Deferred<T> = Result<T, Problem>;
