//! The one token, as Bearer or as the password of Basic.

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, HeaderValue};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use duebridge_http_server::{Problem, bearer};
use duebridge_secrets::{ExposeSecret, TokenSecret};
use ring::digest::{Digest, SHA256, digest};

/// Hashes are compared, so that the time of a comparison says nothing of the token.
#[derive(Clone, Copy)]
pub(super) struct Token(Digest);

impl Token {
    pub(super) fn new(secret: &TokenSecret) -> Self {
        Self(digest(&SHA256, secret.token.expose_secret().as_bytes()))
    }
}

pub(super) async fn check(State(Token(expected)): State<Token>, request: Request, next: Next) -> Response {
    let headers = request.headers();
    let given = bearer(headers).map(Vec::from).or_else(|| basic_password(headers));
    if given.is_some_and(|given| digest(&SHA256, &given).as_ref() == expected.as_ref()) {
        return next.run(request).await;
    }
    let detail =
        "the token is missing or wrong; send that of `api_secret` as Bearer, or as the password of Basic";
    let mut response = Problem::unauthorized(detail).into_response();
    // Some clients send a password only once they are asked for one.
    response
        .headers_mut()
        .append(WWW_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"Duebridge hub\""));
    response
}

fn basic_password(headers: &HeaderMap) -> Option<Vec<u8>> {
    let (scheme, encoded) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let pair = STANDARD.decode(encoded.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    pair.splitn(2, |&byte| byte == b':').nth(1).map(Vec::from)
}
