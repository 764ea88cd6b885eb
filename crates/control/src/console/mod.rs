//! The console: pages rendered on the server, over the same [`App`] as the API.

mod assets;
mod charts;
mod cures;
mod deploy;
mod ending;
mod events;
mod export;
mod findings;
mod form;
mod form_words;
mod gate;
mod handler;
mod health;
mod hub;
mod import;
mod layout;
mod merge;
mod moves;
mod overview;
mod parts;
mod pause;
mod pause_form;
mod provider;
mod reconciliation;
mod request_result;
mod requests;
mod rollout;
mod run_table;
mod runs;
mod settings;
mod settings_page;
mod sign_in;
mod tokens;
mod unsent;
mod variant_editor;
mod variants;
mod visit;
mod words;

use std::sync::Arc;

use axum::Router;
use axum::http::header::{ACCEPT, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::{Next, map_response};
use axum::response::Response;
use duebridge_http_server::Problem;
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
        .route("/sign-in/oidc", get(open(provider::begin)))
        .route(provider::CALLBACK, get(open(provider::finish)))
        .route("/sign-out", post(signed_in(Action::Read, sign_in::sign_out)))
        .route("/new-handler", editor(settings::show, settings::save))
        .route("/import-handler", editor(import::show, import::save))
        .route("/audit", read(events::audit))
        .route("/schedule-preview", read(settings_page::schedule_preview))
        .route("/handlers/{id}", read(health::show))
        .route("/handlers/{id}/runs", read(runs::show))
        .route("/handlers/{id}/runs.csv", read(export::csv))
        .route("/handlers/{id}/runs.xlsx", read(export::xlsx))
        .route("/handlers/{id}/settings", read(settings::show).merge(change(settings::save)))
        .route("/handlers/{id}/requests", read(requests::show).merge(change(requests::ask)))
        .route("/handlers/{id}/deploy", read(deploy::show))
        .route("/handlers/{id}/events", read(events::show))
        .route("/handlers/{id}/status", editor(pause::show, pause::set_status))
        .route("/handlers/{id}/retire", editor(ending::show, ending::retire))
        .route("/handlers/{id}/delete", change(ending::delete))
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
        .layer(map_response(async |response| with_policy(response)))
        .with_state(app)
}

fn with_policy(mut response: Response) -> Response {
    response.headers_mut().insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
    response.headers_mut().insert(REFERRER_POLICY, HeaderValue::from_static("same-origin"));
    response
}

/// Gives a browser a page where the server would answer a wrong address with a problem document.
pub(crate) async fn page_for_wrong_address(request: axum::extract::Request, next: Next) -> Response {
    let accepted = request.headers().get(ACCEPT).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let wants_page = accepted.starts_with("text/html") && !request.uri().path().starts_with("/api/");
    let response = next.run(request).await;
    let is_problem =
        response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind == "application/problem+json");
    if wants_page
        && is_problem
        && matches!(response.status(), StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED)
    {
        return with_policy(layout::refusal(
            None,
            &Problem::not_found("the console has no page at this address"),
        ));
    }
    response
}
