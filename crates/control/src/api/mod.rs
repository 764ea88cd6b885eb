//! The HTTP API: each route reads its request, makes one call of [`App`], and writes the answer.

pub(crate) mod caller;
mod handlers;
mod hubs;
mod requests;
mod runs;
mod variants;

use std::sync::Arc;

use utoipa::openapi::{InfoBuilder, OpenApiBuilder, RefOr, Schema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::App;

pub(crate) fn routes() -> OpenApiRouter<Arc<App>> {
    let description = "Describes data handlers and watches their runs. Send a token from `duebridge token create` \
                       as `Authorization: Bearer`. A viewer may read whatever an employee may.";
    let info =
        InfoBuilder::new().title("Duebridge control plane").version("1").description(Some(description));
    let mut routes = OpenApiRouter::with_openapi(OpenApiBuilder::new().info(info).build())
        .routes(routes!(handlers::list_handlers, handlers::create_handler))
        .routes(routes!(handlers::get_handler, handlers::update_handler, handlers::delete_draft))
        .routes(routes!(handlers::get_desired_state))
        .routes(routes!(handlers::set_status))
        .routes(routes!(handlers::get_mapping))
        .routes(routes!(handlers::check_in))
        .routes(routes!(runs::report_manifest))
        .routes(routes!(hubs::report))
        .routes(routes!(runs::list_runs))
        .routes(routes!(runs::list_findings))
        .routes(routes!(runs::list_events))
        .routes(routes!(runs::list_audit_events))
        .routes(routes!(requests::list_requests, requests::create_request))
        .routes(routes!(requests::get_request))
        .routes(routes!(requests::end_request))
        .routes(routes!(requests::get_heartbeat, requests::heartbeat))
        .routes(routes!(variants::roll_out))
        .routes(routes!(variants::list_variants))
        .routes(routes!(variants::get_variant, variants::put_variant));

    // A `Handler` is this schema and a few more fields, which it would forbid if it stayed closed.
    let components = routes.get_openapi_mut().components.as_mut();
    if let Some(RefOr::T(Schema::Object(record))) =
        components.and_then(|all| all.schemas.get_mut("DesiredState"))
    {
        record.additional_properties = None;
    }
    routes
}
