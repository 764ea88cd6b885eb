//! The way to the OpenID provider, and back.

use axum::http::StatusCode;
use axum::http::header::SET_COOKIE;
use axum::response::{AppendHeaders, IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::sign_in;
use super::visit::{Request, go_to};
use crate::app::random_hex;
use crate::error::{Error, Result};
use crate::oidc::{Attempt, Oidc, SignInError};

pub(super) const CALLBACK: &str = "/sign-in/oidc/callback";
/// Holds the attempt and the page to land on. A stranger's attempt thus costs the server no storage.
const ATTEMPT_COOKIE: &str = "duebridge-sign-in";
const ATTEMPT_SECONDS: i64 = 15 * 60;
/// A browser drops a cookie of over 4 KiB.
const LONGEST_NEXT: usize = 2000;

fn provider(request: &Request) -> Result<&Oidc> {
    request
        .app
        .oidc
        .as_ref()
        .ok_or_else(|| Error::NotFound("this server signs people in with tokens only".into()))
}

pub(super) fn begin(request: &Request) -> Result<Response> {
    let attempt = Attempt { state: random_hex(32)?, nonce: random_hex(32)?, verifier: random_hex(32)? };
    match provider(request)?.begin(&(request.public_url() + CALLBACK), &attempt) {
        Ok(url) => {
            let next = Some(sign_in::next(request)).filter(|next| next.len() <= LONGEST_NEXT).unwrap_or("/");
            let kept = URL_SAFE_NO_PAD.encode(serde_json::to_vec(&(attempt, next))?);
            Ok(([(SET_COOKIE, request.cookie(ATTEMPT_COOKIE, &kept, ATTEMPT_SECONDS))], go_to(&url))
                .into_response())
        }
        Err(error) => Ok(refuse(request, &error)),
    }
}

pub(super) fn finish(request: &Request) -> Result<Response> {
    let provider = provider(request)?;
    let kept = URL_SAFE_NO_PAD.decode(request.read_cookie(ATTEMPT_COOKIE)).unwrap_or_default();
    let kept = serde_json::from_slice::<(Attempt, String)>(&kept).ok();
    let Some((attempt, next)) = kept.filter(|(attempt, _)| attempt.state == request.field("state")) else {
        let message = "this sign-in was begun in another tab or browser, or too long ago. Start it again";
        return Ok(refuse(request, &SignInError::NotAdmitted(message.into())));
    };
    let person = match request.given("error") {
        Some(code) => {
            Err(SignInError::NotAdmitted(format!("the provider did not sign you in, and says `{code:.60}`")))
        }
        None => provider.finish(
            &(request.public_url() + CALLBACK),
            &attempt,
            request.field("code"),
            request.app.now(),
        ),
    };
    match person {
        Ok(person) => {
            let session = request.app.sessions.sign_in_as(&person)?;
            let cookies = [sign_in::cookie(request, &session), request.cookie(ATTEMPT_COOKIE, "", 0)];
            Ok((AppendHeaders(cookies.map(|cookie| (SET_COOKIE, cookie))), go_to(sign_in::local(&next)))
                .into_response())
        }
        Err(error) => Ok(refuse(request, &error)),
    }
}

fn refuse(request: &Request, error: &SignInError) -> Response {
    let status = match error {
        SignInError::NotAdmitted(_) => StatusCode::FORBIDDEN,
        SignInError::Provider(cause) => {
            tracing::warn!(cause, "a sign-in by OpenID Connect failed");
            StatusCode::BAD_GATEWAY
        }
    };
    (status, sign_in::page(request, None, Some(&error.to_string()))).into_response()
}
