//! Beginning and ending a session.

use axum::http::StatusCode;
use axum::http::header::SET_COOKIE;
use axum::response::{IntoResponse, Response};
use maud::html;

use super::layout::{document, logo};
use super::visit::{Request, SESSION_COOKIE, Visit, address, go_to};
use super::words::sentence;
use crate::app::Session;
use crate::error::{Error, Result};

pub(super) fn show(request: &Request) -> Result<Response> {
    Ok(page(request, None, None))
}

pub(super) fn with_token(request: &Request) -> Result<Response> {
    let unknown = "This token is unknown, expired or revoked. Check that you copied all of it.";
    begin(request, request.app.sessions.sign_in(request.field("token")), unknown)
}

pub(super) fn with_link(request: &Request) -> Result<Response> {
    let session = request.app.sessions.sign_in_by_link(request.field("code"));
    // A second click in the same browser is no mistake.
    if session.is_err() && request.app.sessions.actor(request.session()).is_ok() {
        return Ok(go_to("/"));
    }
    begin(request, session, "This link has been used or has expired. Get a new one, or sign in with a token.")
}

pub(super) fn sign_out(visit: &Visit) -> Result<Response> {
    visit.app.sessions.sign_out(visit.session())?;
    Ok(([(SET_COOKIE, visit.cookie(SESSION_COOKIE, "", 0))], go_to("/sign-in")).into_response())
}

fn begin(request: &Request, session: Result<Session>, unknown: &str) -> Result<Response> {
    let refuse = |message| Ok((StatusCode::FORBIDDEN, page(request, Some(message), None)).into_response());
    match session {
        Ok(session) => Ok(([(SET_COOKIE, cookie(request, &session))], go_to(next(request))).into_response()),
        Err(Error::Unauthorized) => refuse(unknown),
        Err(Error::Forbidden(_)) => {
            refuse("This token belongs to a pipeline or collector. Use an employee's or a viewer's.")
        }
        Err(error) => Err(error),
    }
}

pub(super) fn cookie(request: &Request, Session { secret, expires_at }: &Session) -> String {
    request.cookie(SESSION_COOKIE, secret, expires_at.duration_since(request.app.now()).as_secs())
}

pub(super) fn next(request: &Request) -> &str {
    local(request.field("next"))
}

/// Only a path on this server: browsers take `//host` and `/\host` for another one.
pub(super) fn local(next: &str) -> &str {
    let plain = next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if plain && next.starts_with('/') && !next.starts_with("//") { next } else { "/" }
}

/// `error` is about the token, and `refusal` about the provider.
pub(super) fn page(request: &Request, error: Option<&str>, refusal: Option<&str>) -> Response {
    let has_provider = request.app.oidc.is_some();
    let body = html! {
        main.gate {
            p.brand { (logo()) "Duebridge" }
            form.card.padded method="post" action="/sign-in" {
                h1 { "Sign in" }
                @if let Some(refusal) = refusal { p.notice.error role="alert" { (sentence(refusal)) } }
                @if has_provider {
                    a.button.primary href=(address("/sign-in/oidc", [("next", next(request))])) { "Sign in with your company account" }
                    p.quiet.or { "or" }
                }
                input type="hidden" name="next" value=(next(request));
                .field {
                    label for="token" { "Employee or viewer token" }
                    input #token name="token" type="password" required autofocus[!has_provider] autocomplete="current-password"
                        aria-invalid=[error.map(|_| "true")] aria-describedby=[error.map(|_| "fault")];
                    @if let Some(error) = error { p.fault #fault role="alert" { (error) } }
                }
                button.primary[!has_provider] { "Sign in" }
            }
            @if !has_provider { p.quiet { "No token yet? On the server, run" br; code { "duebridge token create --data DIR --role employee" } } }
        }
    };
    document("Sign in", false, &body)
}
