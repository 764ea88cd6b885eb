//! The console: pages rendered on the server, over the same [`App`] as the API.

mod assets;
mod charts;
mod cures;
mod deploy;
mod events;
mod export;
mod form;
mod gate;
mod handler;
mod health;
mod layout;
mod overview;
mod parts;
mod reconciliation;
mod request_result;
mod requests;
mod rollout;
mod runs;
mod settings;
mod sign_in;
mod tokens;
mod variant_editor;
mod variants;
mod visit;
mod words;

use std::sync::Arc;

use axum::Router;
use axum::http::HeaderValue;
use axum::http::header::{CONTENT_SECURITY_POLICY, REFERRER_POLICY};
use axum::middleware::map_response;
use axum::response::Response;
use gate::{View, answer, enter};
use visit::Request;

use crate::error::Result;
use crate::{Action, App};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                      connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

type Route = axum::routing::MethodRouter<Arc<App>>;

pub(crate) fn routes(app: Arc<App>) -> Router {
    use axum::routing::{get, post};
    let open = |view: fn(&Request) -> Result<Response>| move |request: Request| answer(request, view);
    let signed_in = |action, view: View| {
        move |request: Request| answer(request, move |request| enter(request, action, view))
    };
    let read = |view: View| -> Route { get(signed_in(Action::Read, view)) };
    let change = |view: View| -> Route { post(signed_in(Action::Edit, view)) };
    let editor = |show: View, save: View| change(save).get(signed_in(Action::Edit, show));
    Router::new()
        .route("/", read(overview::show))
        .route("/sign-in", get(open(sign_in::show)).post(open(sign_in::with_token)))
        .route("/sign-in/link", get(open(sign_in::with_link)))
        .route("/sign-out", post(signed_in(Action::Read, sign_in::sign_out)))
        .route("/new-handler", editor(settings::show, settings::save))
        .route("/schedule-preview", read(settings::schedule_preview))
        .route("/handlers/{id}", read(health::show))
        .route("/handlers/{id}/runs", read(runs::show))
        .route("/handlers/{id}/runs.csv", read(export::csv))
        .route("/handlers/{id}/settings", read(settings::show).merge(change(settings::save)))
        .route("/handlers/{id}/requests", read(requests::show).merge(change(requests::ask)))
        .route("/handlers/{id}/deploy", read(deploy::show))
        .route("/handlers/{id}/events", read(events::show))
        .route("/handlers/{id}/status", change(handler::set_status))
        .route("/handlers/{id}/tokens", read(tokens::show).merge(change(tokens::change)))
        .route("/tokens", read(tokens::show).merge(change(tokens::change)))
        .route("/variants", read(variants::list))
        .route("/new-variant", editor(variant_editor::show, variant_editor::save))
        .route("/variants/{name}", read(variants::mapping))
        .route("/variants/{name}/versions", read(variants::versions))
        .route("/variants/{name}/rollout", read(rollout::show).merge(change(rollout::change)))
        .route("/variants/{name}/handlers", read(variants::handlers))
        .route("/variants/{name}/model", read(variant_editor::show).merge(change(variant_editor::save)))
        .route("/assets/{name}", get(open(assets::serve)))
        .layer(map_response(async |mut response: Response| {
            response.headers_mut().insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
            response.headers_mut().insert(REFERRER_POLICY, HeaderValue::from_static("same-origin"));
            response
        }))
        .with_state(app)
}
